#include "auto_screenshot.h"

#include <cstddef>
#include <exception>
#include <filesystem>
#include <iomanip>
#include <iostream>
#include <optional>
#include <sstream>

#include "frame_save.h"

namespace {

constexpr const char* kScreenshotFolder = "save_files/screenshots";
constexpr int kDefaultWarmup = 10;
constexpr int kExitCaptureFailed = 1;
constexpr int kExitBadUsage = 2;

void announce(const Shot& shot, std::size_t number, std::size_t shotCount) {
    // Flushed, so that the log of a crash ends at the shot that caused it.
    std::cout << "AutoScreenshot " << number << "/" << shotCount << ": " << shot.label
              << " (zoom=" << shot.camera.zoom << ", offset=" << shot.camera.offsetX << ","
              << shot.camera.offsetY << ")" << std::endl;
}

void saveShot(const Frame& frame, Size frameSize, const Shot& shot, std::size_t number) {
    std::ostringstream stem;
    stem << kScreenshotFolder << "/screenshot_" << std::setw(6) << std::setfill('0') << number;
    std::vector<CropFile> crops;
    for (const Crop& crop : shot.crops) {
        const std::string suffix = "_" + shot.label + "__crop_" + crop.name;
        crops.push_back({stem.str() + suffix + ".png", crop.region});
    }
    saveFrame(frame, frameSize, stem.str() + ".png", crops);
}

void captureShots(Size frameSize, const std::vector<Shot>& shots, int warmup,
                  const Render& render) {
    std::filesystem::create_directories(kScreenshotFolder);
    Frame frame(frameSize);
    for (int rendered = 0; rendered < warmup && !shots.empty(); ++rendered) {
        render(frame, shots.front().camera);
    }
    std::size_t number = 0;
    for (const Shot& shot : shots) {
        announce(shot, ++number, shots.size());
        render(frame, shot.camera);
        saveShot(frame, frameSize, shot, number);
    }
}

}  // namespace

int runAutoScreenshot(CommandLine& commandLine, Size frameSize, const std::vector<Shot>& shots,
                      const Render& render) {
    const std::optional<int> warmup =
        commandLine.takeCount("--auto-screenshot", "warmup", kDefaultWarmup);
    const bool wantsHelp = commandLine.takeFlag("--help");

    if (!commandLine.leftOver().empty()) {
        std::cerr << "error: unexpected arguments:";
        for (const std::string& argument : commandLine.leftOver()) {
            std::cerr << " " << argument;
        }
        std::cerr << "\n" << commandLine.usage() << "\n";
        return kExitBadUsage;
    }
    if (wantsHelp || !warmup) {
        std::cout << commandLine.usage() << "\nThere is no window: --auto-screenshot saves "
                  << "each shot to " << kScreenshotFolder << ".\n";
        return 0;
    }
    try {
        captureShots(frameSize, shots, *warmup, render);
    } catch (const std::exception& error) {
        std::cerr << "error: " << error.what() << "\n";
        return kExitCaptureFailed;
    }
    return 0;
}
