#include "sha256.h"

#include <algorithm>
#include <array>
#include <cmath>

namespace {

using Word = std::uint32_t;
using State = std::array<Word, 8>;

constexpr std::size_t kBlockBytes = 64;
constexpr std::size_t kRounds = 64;

// The constants are the first 32 bits of the fractions of a root of the first primes.
template <std::size_t Count>
std::array<Word, Count> rootFractions(double exponent) {
    std::array<Word, Count> words{};
    std::vector<int> primes;
    for (int n = 2; primes.size() < Count; ++n) {
        if (std::none_of(primes.begin(), primes.end(), [n](int p) { return n % p == 0; })) {
            const double root = std::pow(n, exponent);
            words[primes.size()] = static_cast<Word>(std::ldexp(root - std::floor(root), 32));
            primes.push_back(n);
        }
    }
    return words;
}

Word rotated(Word word, int bits) { return word >> bits | word << (32 - bits); }

void addBlock(State& state, const std::uint8_t* block) {
    static const auto kConstants = rootFractions<kRounds>(1.0 / 3);
    std::array<Word, kRounds> words{};
    for (std::size_t at = 0; at < kBlockBytes; ++at) {
        words[at / 4] = words[at / 4] << 8 | block[at];
    }
    for (std::size_t at = 16; at < kRounds; ++at) {
        const Word older = words[at - 15], newer = words[at - 2];
        words[at] = words[at - 16] + (rotated(older, 7) ^ rotated(older, 18) ^ older >> 3) +
                    words[at - 7] + (rotated(newer, 17) ^ rotated(newer, 19) ^ newer >> 10);
    }
    State next = state;
    for (std::size_t round = 0; round < kRounds; ++round) {
        const auto [a, b, c, d, e, f, g, h] = next;
        const Word first = h + (rotated(e, 6) ^ rotated(e, 11) ^ rotated(e, 25)) +
                           ((e & f) ^ (~e & g)) + kConstants[round] + words[round];
        const Word second =
            (rotated(a, 2) ^ rotated(a, 13) ^ rotated(a, 22)) + ((a & b) ^ (a & c) ^ (b & c));
        next = {first + second, a, b, c, d + first, e, f, g};
    }
    for (std::size_t at = 0; at < state.size(); ++at) {
        state[at] += next[at];
    }
}

}  // namespace

std::string sha256Hex(std::vector<std::uint8_t> bytes) {
    const std::uint64_t bits = std::uint64_t{8} * bytes.size();
    bytes.push_back(0x80);
    bytes.resize((bytes.size() + 8 + kBlockBytes - 1) / kBlockBytes * kBlockBytes - 8);
    for (int shift = 56; shift >= 0; shift -= 8) {
        bytes.push_back(static_cast<std::uint8_t>(bits >> shift));
    }
    State state = rootFractions<8>(0.5);
    for (std::size_t at = 0; at < bytes.size(); at += kBlockBytes) {
        addBlock(state, &bytes[at]);
    }
    std::string hex;
    for (const Word word : state) {
        for (int shift = 28; shift >= 0; shift -= 4) {
            hex += "0123456789abcdef"[word >> shift & 0xF];
        }
    }
    return hex;
}
