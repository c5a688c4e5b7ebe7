/* The benchmark's producer: benchmark_producer FRAME.ppm SCENE OUTPUT.{png,ppm,tiff}
 *
 * It loads FRAME, rotates it by an offset that depends on the number SCENE, and adds $BRIGHTNESS to
 * each byte. It saves the result once the process has used $CPU_MS of CPU time. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define STB_IMAGE_WRITE_IMPLEMENTATION
#include <stb/stb_image_write.h>

static int read_variable(const char *name) {
    const char *value = getenv(name);
    return value ? atoi(value) : 0;
}

static void write_integer(FILE *file, unsigned value, int byte_count) {
    for (int index = 0; index < byte_count; index++) fputc(value >> 8 * index & 255, file);
}

/* One uncompressed RGB strip, which follows the directory. */
static void write_tiff_header(FILE *file, unsigned width, unsigned height) {
    enum { SHORT = 3, LONG = 4, ENTRY_COUNT = 9, DEPTHS_OFFSET = 8 + 2 + 12 * ENTRY_COUNT + 4 };
    const unsigned entries[ENTRY_COUNT][4] = {
        {256, LONG, 1, width}, {257, LONG, 1, height}, {258, SHORT, 3, DEPTHS_OFFSET},
        {259, SHORT, 1, 1},    {262, SHORT, 1, 2},     {273, LONG, 1, DEPTHS_OFFSET + 6},
        {277, SHORT, 1, 3},    {278, LONG, 1, height}, {279, LONG, 1, 3 * width * height},
    };
    fwrite("II*\0\10\0\0\0", 1, 8, file);
    write_integer(file, ENTRY_COUNT, 2);
    for (int entry = 0; entry < ENTRY_COUNT; entry++)
        for (int field = 0; field < 4; field++)
            write_integer(file, entries[entry][field], field < 2 ? 2 : 4);
    write_integer(file, 0, 4);
    for (int channel = 0; channel < 3; channel++) write_integer(file, 8, 2);
}

int main(int argc, char **argv) {
    int width, height;
    FILE *file = argc == 4 ? fopen(argv[1], "rb") : NULL;
    if (!file || fscanf(file, "P6 %d %d 255", &width, &height) != 2 || fgetc(file) != '\n') return 2;
    size_t length = (size_t)3 * width * height;
    size_t offset = (size_t)atoi(argv[2]) * 3 * (7 * width + 13) % length;
    unsigned char *pixels = malloc(length);
    if (fread(pixels + offset, 1, length - offset, file) + fread(pixels, 1, offset, file) != length)
        return 2;
    int brightness = read_variable("BRIGHTNESS");
    for (size_t index = 0; brightness && index < length; index++)
        pixels[index] = pixels[index] + brightness > 255 ? 255 : pixels[index] + brightness;
    for (clock_t end = read_variable("CPU_MS") * (CLOCKS_PER_SEC / 1000); clock() < end;) continue;

    const char *suffix = strrchr(argv[3], '.');
    if (!strcmp(suffix, ".png")) return !stbi_write_png(argv[3], width, height, 3, pixels, 3 * width);
    if (!(file = fopen(argv[3], "wb"))) return 2;
    if (!strcmp(suffix, ".tiff")) write_tiff_header(file, width, height);
    else fprintf(file, "P6\n%d %d\n255\n", width, height);
    return fwrite(pixels, 1, length, file) != length || fclose(file);
}
