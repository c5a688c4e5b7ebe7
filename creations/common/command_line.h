// A demo's arguments. Each call takes what it recognises and adds itself to the usage line,
// so whatever is left over at the end is a mistake.
#pragma once

#include <optional>
#include <string>
#include <vector>

class CommandLine {
public:
    CommandLine(int argc, char** argv);

    bool takeFlag(const std::string& name);

    // `name value` or `name=value`. The first choice is the default.
    std::string takeChoice(const std::string& name, const std::vector<std::string>& choices);

    // `name` with an optional count after it. Empty if `name` is absent.
    std::optional<int> takeCount(const std::string& name, const std::string& countName,
                                 int defaultCount);

    const std::vector<std::string>& leftOver() const { return arguments_; }
    const std::string& usage() const { return usage_; }

private:
    std::vector<std::string> arguments_;
    std::string usage_;
};
