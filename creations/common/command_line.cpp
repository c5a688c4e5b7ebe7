#include "command_line.h"

#include <algorithm>
#include <cstddef>

namespace {

bool isCount(const std::string& text) {
    constexpr std::size_t kDigitsThatFitAnInt = 9;
    return !text.empty() && text.size() <= kDigitsThatFitAnInt &&
           text.find_first_not_of("0123456789") == std::string::npos;
}

}  // namespace

CommandLine::CommandLine(int argc, char** argv) {
    const std::string program = argc > 0 ? argv[0] : "demo";
    const std::size_t separator = program.find_last_of("/\\");
    usage_ = "usage: " + (separator == std::string::npos ? program : program.substr(separator + 1));

    for (int index = 1; index < argc; ++index) {
        const std::string argument = argv[index];
        const std::size_t equals = argument.find('=');
        arguments_.push_back(argument.substr(0, equals));
        if (equals != std::string::npos) {
            arguments_.push_back(argument.substr(equals + 1));
        }
    }
}

bool CommandLine::takeFlag(const std::string& name) {
    usage_ += " [" + name + "]";
    const auto found = std::find(arguments_.begin(), arguments_.end(), name);
    if (found == arguments_.end()) {
        return false;
    }
    arguments_.erase(found);
    return true;
}

std::string CommandLine::takeChoice(const std::string& name,
                                    const std::vector<std::string>& choices) {
    std::string listed;
    for (const std::string& choice : choices) {
        listed += (listed.empty() ? "" : "|") + choice;
    }
    usage_ += " [" + name + " " + listed + "]";

    for (const std::string& choice : choices) {
        const std::vector<std::string> pair = {name, choice};
        const auto found =
            std::search(arguments_.begin(), arguments_.end(), pair.begin(), pair.end());
        if (found != arguments_.end()) {
            arguments_.erase(found, found + 2);
            return choice;
        }
    }
    return choices.front();
}

std::optional<int> CommandLine::takeCount(const std::string& name, const std::string& countName,
                                          int defaultCount) {
    usage_ += " [" + name + " [" + countName + "]]";
    const auto found = std::find(arguments_.begin(), arguments_.end(), name);
    if (found == arguments_.end()) {
        return std::nullopt;
    }
    const auto next = arguments_.erase(found);
    if (next == arguments_.end() || !isCount(*next)) {
        return defaultCount;
    }
    const int count = std::stoi(*next);
    arguments_.erase(next);
    return count;
}
