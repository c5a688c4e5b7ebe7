#include "deflate.h"

#include <cstddef>

namespace {

constexpr std::uint32_t kShortestMatch = 3;
constexpr std::uint32_t kLongestMatch = 258;
constexpr std::uint32_t kEndOfBlock = 256;
constexpr std::uint32_t kShortestMatchSymbol = 257;
constexpr std::uint32_t kLongestMatchSymbol = 285;

class BitWriter {
public:
    explicit BitWriter(std::vector<std::uint8_t>& output) : output_(output) {}

    // Plain numbers go lowest bit first.
    void putNumber(std::uint32_t number, std::uint32_t bitCount) {
        pending_ |= number << pendingCount_;
        for (pendingCount_ += bitCount; pendingCount_ >= 8; pendingCount_ -= 8) {
            output_.push_back(static_cast<std::uint8_t>(pending_));
            pending_ >>= 8;
        }
    }

    // Huffman codes go highest bit first.
    void putCode(std::uint32_t code, std::uint32_t bitCount) {
        std::uint32_t reversed = 0;
        for (std::uint32_t bit = 0; bit < bitCount; ++bit) {
            reversed = (reversed << 1) | ((code >> bit) & 1);
        }
        putNumber(reversed, bitCount);
    }

    void padToByte() { putNumber(0, (8 - pendingCount_) % 8); }

private:
    std::vector<std::uint8_t>& output_;
    std::uint32_t pending_ = 0;
    std::uint32_t pendingCount_ = 0;
};

class Adler32 {
public:
    // A whole run at once: `sumOfSums` grows by an arithmetic series.
    void addRun(std::uint64_t byte, std::uint64_t count) {
        sumOfSums_ = (sumOfSums_ + count * sum_ + byte * count * (count + 1) / 2) % kModulus;
        sum_ = (sum_ + byte * count) % kModulus;
    }

    std::uint64_t value() const { return (sumOfSums_ << 16) | sum_; }

private:
    static constexpr std::uint64_t kModulus = 65521;
    std::uint64_t sum_ = 1;
    std::uint64_t sumOfSums_ = 0;
};

void putSymbol(BitWriter& bits, std::uint32_t symbol) {
    if (symbol < 144) {
        bits.putCode(0x30 + symbol, 8);
    } else if (symbol < 256) {
        bits.putCode(0x190 + symbol - 144, 9);
    } else if (symbol < 280) {
        bits.putCode(symbol - 256, 7);
    } else {
        bits.putCode(0xC0 + symbol - 280, 8);
    }
}

// A match at distance 1, which repeats the previous byte.
void putRepeat(BitWriter& bits, std::uint32_t length) {
    if (length == kLongestMatch) {
        putSymbol(bits, kLongestMatchSymbol);
    } else {
        // After the first eight symbols, every group of four takes one more extra bit.
        const std::uint32_t excess = length - kShortestMatch;
        std::uint32_t extraBits = 0;
        while ((excess >> extraBits) >= 8) {
            ++extraBits;
        }
        putSymbol(bits, kShortestMatchSymbol + 4 * extraBits + (excess >> extraBits));
        bits.putNumber(excess & ((1u << extraBits) - 1), extraBits);
    }
    bits.putCode(0, 5);  // distance 1
}

}  // namespace

std::vector<std::uint8_t> zlibCompress(const std::vector<std::uint8_t>& data) {
    std::vector<std::uint8_t> stream = {0x78, 0x01};  // deflate, 32 KiB window
    BitWriter bits(stream);
    bits.putNumber(1, 1);  // the last block
    bits.putNumber(1, 2);  // fixed codes

    Adler32 checksum;
    const std::uint8_t* const bytes = data.data();
    const std::size_t size = data.size();
    for (std::size_t at = 0; at < size;) {
        const std::uint8_t byte = bytes[at];
        std::uint32_t length = 1;
        while (length < kLongestMatch && at + length < size && bytes[at + length] == byte) {
            ++length;
        }
        if (length >= kShortestMatch && at > 0 && bytes[at - 1] == byte) {
            putRepeat(bits, length);
        } else {
            length = 1;
            putSymbol(bits, byte);
        }
        checksum.addRun(byte, length);
        at += length;
    }
    putSymbol(bits, kEndOfBlock);
    bits.padToByte();

    for (int shift = 24; shift >= 0; shift -= 8) {
        stream.push_back(static_cast<std::uint8_t>(checksum.value() >> shift));
    }
    return stream;
}
