// Free space at one bit a cell, held by rows and by columns so that both can be scanned a word at a time.
#pragma once

#include <algorithm>
#include <climits>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <vector>

namespace navigation {

struct Cell {
    int row, column;
    bool operator==(const Cell& other) const { return row == other.row && column == other.column; }
};

// In cells: cell (row, column) spans [column, column + 1) in x and [row, row + 1) in y.
struct Point {
    double x, y;
};

inline Point centre_of(Cell cell) { return {cell.column + 0.5, cell.row + 0.5}; }
inline Cell cell_of(Point point) { return {int(std::floor(point.y)), int(std::floor(point.x))}; }

constexpr int kWordShift = 6, kWordBits = 1 << kWordShift, kLastBit = kWordBits - 1;

// These round down, so that the border's bit -1 is the last of word -1.
inline int word_of(int bit) { return bit >> kWordShift; }
inline int bit_of(int bit) { return bit & kLastBit; }
inline int words_for(int bits) { return word_of(bits + kLastBit); }

// Lines of bits inside a blocked border, so that a scan needs no bounds check.
class BitLines {
  public:
    BitLines(int lines, int length)
        : stride_(words_for(length) + 2), words_(size_t(words_for(lines) * kWordBits + 2) * stride_) {}

    int stride() const { return stride_; }
    uint64_t* line(int index) { return words_.data() + size_t(index + 1) * stride_ + 1; }
    const uint64_t* line(int index) const { return words_.data() + size_t(index + 1) * stride_ + 1; }
    bool test(int index, int bit) const { return line(index)[word_of(bit)] >> bit_of(bit) & 1; }

    bool all_set(int index, int first, int last) const {
        for (int word = word_of(first); word <= word_of(last); ++word)
            if (~line(index)[word] & mask(word, first, last)) return false;
        return true;
    }

    // The first bit from `bit` on that has this value, or `end`.
    int next(int index, int bit, bool value, int end) const {
        for (; bit < end; bit = (bit | kLastBit) + 1)
            if (const uint64_t word = (line(index)[word_of(bit)] ^ (value ? 0 : ~0ULL)) >> bit_of(bit))
                return std::min(bit + __builtin_ctzll(word), end);
        return end;
    }

    void clear(int index, int first, int last) {
        for (int word = word_of(first); word <= word_of(last); ++word)
            line(index)[word] &= ~mask(word, first, last);
    }

  private:
    static uint64_t mask(int word, int first, int last) {
        return (~0ULL << std::max(first - word * kWordBits, 0)) &
               (~0ULL >> std::max(word * kWordBits + kLastBit - last, 0));
    }

    int stride_;
    std::vector<uint64_t> words_;
};

class BitGrid {
  public:
    // `free` holds one byte a cell, 0 or 1, row after row.
    BitGrid(const uint8_t* free, int rows, int columns)
        : rows(rows), columns(columns), by_row(rows, columns), by_column(columns, rows) {
        for (int row = 0; row < rows; ++row) {
            const uint8_t* source = free + size_t(row) * columns;
            auto* packed = reinterpret_cast<uint8_t*>(by_row.line(row));
            int column = 0;
            for (uint64_t eight; column + CHAR_BIT <= columns; column += CHAR_BIT) {
                std::memcpy(&eight, source + column, sizeof eight);
                packed[column / CHAR_BIT] =
                    eight * 0x0102040810204080ULL >> (kWordBits - CHAR_BIT);  // gathers each byte's low bit
            }
            for (; column < columns; ++column)
                packed[column / CHAR_BIT] |= source[column] << (column % CHAR_BIT);
        }
        transpose();
    }

    bool inside(Cell cell) const {
        return cell.row >= 0 && cell.row < rows && cell.column >= 0 && cell.column < columns;
    }
    // Valid up to one cell beyond the edge.
    bool free(int row, int column) const { return by_row.test(row, column); }
    bool holds(Cell cell) const { return inside(cell) && free(cell.row, cell.column); }

    int64_t count_free() const {
        int64_t count = 0;
        for (int row = 0; row < rows; ++row)
            for (int word = 0; word * kWordBits < columns; ++word)
                count += __builtin_popcountll(by_row.line(row)[word]);
        return count;
    }

    // Changes `by_row` alone: call `transpose` before the next search.
    void block(int row, int first, int last) {
        first = std::max(first, 0), last = std::min(last, columns - 1);
        if (row >= 0 && row < rows && first <= last) by_row.clear(row, first, last);
    }

    // Blocks every cell that is free in `other`, a grid of the same shape. Call `transpose` afterwards.
    void block_free_cells_of(const BitGrid& other) {
        for (int row = 0; row < rows; ++row)
            for (int word = 0; word * kWordBits < columns; ++word)
                by_row.line(row)[word] &= ~other.by_row.line(row)[word];
    }

    // Whether every cell that the segment crosses is free.
    bool visible(Point from, Point to) const {
        if (!holds(cell_of(from)) || !holds(cell_of(to))) return false;
        if (std::abs(to.x - from.x) >= std::abs(to.y - from.y)) return crosses_only_set(by_row, from, to);
        return crosses_only_set(by_column, {from.y, from.x}, {to.y, to.x});
    }

    void transpose() {
        uint64_t block[kWordBits];
        for (int top = 0; top < rows; top += kWordBits)
            for (int left = 0; left < columns; left += kWordBits) {
                for (int i = 0; i < kWordBits; ++i) block[i] = by_row.line(top + i)[word_of(left)];
                swap_quadrants<kWordBits / 2>(block, 0x00000000FFFFFFFFULL);
                for (int i = 0; i < kWordBits; ++i) by_column.line(left + i)[word_of(top)] = block[i];
            }
    }

    int rows, columns;
    BitLines by_row, by_column;

  private:
    template <int width>
    static void swap_quadrants(uint64_t* block, uint64_t low) {
        for (int base = 0; base < kWordBits; base += 2 * width)
            for (int i = base; i < base + width; ++i) {
                const uint64_t differing = ((block[i] >> width) ^ block[i + width]) & low;
                block[i] ^= differing << width;
                block[i + width] ^= differing;
            }
        if constexpr (width > 1) swap_quadrants<width / 2>(block, low ^ (low << width / 2));
    }

    static bool crosses_only_set(const BitLines& lines, Point from, Point to) {
        if (from.y > to.y) std::swap(from, to);
        const int last = int(to.y);
        const double slope = last == int(from.y) ? 0 : (to.x - from.x) / (to.y - from.y);
        double enters = from.x;
        for (int line = int(from.y); line <= last; ++line) {
            const double leaves = line == last ? to.x : from.x + slope * (line + 1 - from.y);
            if (!lines.all_set(line, int(std::min(enters, leaves)), int(std::max(enters, leaves))))
                return false;
            enters = leaves;
        }
        return true;
    }
};

}  // namespace navigation
