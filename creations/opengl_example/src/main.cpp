// Draws a still life with no window, and saves each shot as <label>.ppm.
#include <charconv>
#include <filesystem>
#include <iostream>
#include <stdexcept>
#include <string>

#include "context.h"
#include "frame_save.h"
#include "renderer.h"
#include "scene.h"

namespace {

constexpr char kUsage[] = "usage: still_life [--out DIRECTORY] [--auto-screenshot N] [--no-pebble]";
constexpr int kExitCaptureFailed = 1;
constexpr int kExitBadUsage = 2;

constexpr Size kFrameSize{640, 360};

constexpr Lighting kDay{
    {-0.6f, 0.85f, 0.5f}, {1.9f, 1.72f, 1.45f}, {0.42f, 0.5f, 0.64f}, {0.82f, 0.85f, 0.88f}};
constexpr Lighting kEvening{
    {-0.9f, 0.38f, 0.3f}, {2.2f, 1.1f, 0.45f}, {0.1f, 0.12f, 0.26f}, {0.24f, 0.21f, 0.33f}};

struct Shot {
    const char* label;
    Camera camera;
    Lighting lighting;
};

constexpr Shot kShots[] = {
    {"day", {{0.6f, 2.7f, 5.6f}, {0, 0.6f, 0.2f}}, kDay},
    {"evening", {{-1.2f, 2.2f, 5.6f}, {0.2f, 0.65f, 0}}, kEvening},
    {"close_up", {{1.6f, 1.9f, 3.8f}, {0, 0.5f, 0.3f}}, kDay},
};

struct Options {
    std::filesystem::path outputDirectory = "save_files/screenshots";
    unsigned warmupFrames = 0;
    bool withPebble = true;
};

struct UsageError : std::runtime_error {
    using std::runtime_error::runtime_error;
};

unsigned parseCount(const std::string& flag, const std::string& text) {
    unsigned count = 0;
    const char* end = text.data() + text.size();
    const auto [stop, error] = std::from_chars(text.data(), end, count);
    if (error != std::errc() || stop != end) {
        throw UsageError(flag + " needs a number of frames, not '" + text + "'");
    }
    return count;
}

Options parseOptions(int argc, char** argv) {
    Options options;
    for (int i = 1; i < argc; ++i) {
        const std::string flag = argv[i];
        const auto readValue = [&]() -> std::string {
            if (++i == argc) {
                throw UsageError(flag + " needs a value");
            }
            return argv[i];
        };
        if (flag == "--out") {
            options.outputDirectory = readValue();
        } else if (flag == "--auto-screenshot") {
            options.warmupFrames = parseCount(flag, readValue());
        } else if (flag == "--no-pebble") {
            options.withPebble = false;
        } else {
            throw UsageError("unexpected argument '" + flag + "'");
        }
    }
    return options;
}

void captureShots(const Options& options) {
    const Context context;
    const Renderer renderer(kFrameSize, buildScene(options.withPebble));
    for (unsigned frame = 0; frame < options.warmupFrames; ++frame) {
        renderer.render(kShots[0].camera, kShots[0].lighting);
    }
    std::filesystem::create_directories(options.outputDirectory);
    for (const Shot& shot : kShots) {
        const std::filesystem::path path =
            options.outputDirectory / (std::string(shot.label) + ".ppm");
        saveFrame(renderer.render(shot.camera, shot.lighting), kFrameSize, path.string());
    }
}

}  // namespace

int main(int argc, char** argv) {
    try {
        captureShots(parseOptions(argc, argv));
    } catch (const UsageError& error) {
        std::cerr << "error: " << error.what() << "\n" << kUsage << "\n";
        return kExitBadUsage;
    } catch (const std::exception& error) {
        std::cerr << "error: " << error.what() << "\n";
        return kExitCaptureFailed;
    }
    return 0;
}
