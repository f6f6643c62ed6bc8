// Free space at one bit a cell, held by rows and by columns so that both can be scanned a word at a time.
#pragma once

#include <algorithm>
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

// Lines of bits inside a blocked border, so that a scan needs no bounds check.
class BitLines {
  public:
    BitLines(int lines, int length)
        : stride_((length + 63) / 64 + 2), words_(size_t((lines + 63) / 64 * 64 + 2) * stride_) {}

    int stride() const { return stride_; }
    uint64_t* line(int index) { return words_.data() + size_t(index + 1) * stride_ + 1; }
    const uint64_t* line(int index) const { return words_.data() + size_t(index + 1) * stride_ + 1; }
    bool test(int index, int bit) const { return line(index)[bit >> 6] >> (bit & 63) & 1; }

    bool all_set(int index, int first, int last) const {
        for (int word = first >> 6; word <= last >> 6; ++word)
            if (~line(index)[word] & mask(word, first, last)) return false;
        return true;
    }

    // The first bit from `bit` on that has this value, or `end`.
    int next(int index, int bit, bool value, int end) const {
        for (; bit < end; bit = (bit | 63) + 1)
            if (const uint64_t word = (line(index)[bit >> 6] ^ (value ? 0 : ~0ULL)) >> (bit & 63))
                return std::min(bit + __builtin_ctzll(word), end);
        return end;
    }

    void clear(int index, int first, int last) {
        for (int word = first >> 6; word <= last >> 6; ++word) line(index)[word] &= ~mask(word, first, last);
    }

  private:
    static uint64_t mask(int word, int first, int last) {
        return (~0ULL << std::max(first - word * 64, 0)) & (~0ULL >> std::max(word * 64 + 63 - last, 0));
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
            for (uint64_t eight; column + 8 <= columns; column += 8) {
                std::memcpy(&eight, source + column, 8);
                packed[column >> 3] = eight * 0x0102040810204080ULL >> 56;  // gathers each byte's low bit
            }
            for (; column < columns; ++column) packed[column >> 3] |= source[column] << (column & 7);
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
            for (int word = 0; word * 64 < columns; ++word)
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
            for (int word = 0; word * 64 < columns; ++word)
                by_row.line(row)[word] &= ~other.by_row.line(row)[word];
    }

    // Whether every cell that the segment crosses is free.
    bool visible(Point from, Point to) const {
        if (!holds(cell_of(from)) || !holds(cell_of(to))) return false;
        if (std::abs(to.x - from.x) >= std::abs(to.y - from.y)) return crosses_only_set(by_row, from, to);
        return crosses_only_set(by_column, {from.y, from.x}, {to.y, to.x});
    }

    void transpose() {
        uint64_t block[64];
        for (int top = 0; top < rows; top += 64)
            for (int left = 0; left < columns; left += 64) {
                for (int i = 0; i < 64; ++i) block[i] = by_row.line(top + i)[left >> 6];
                swap_quadrants<32>(block, 0x00000000FFFFFFFFULL);
                for (int i = 0; i < 64; ++i) by_column.line(left + i)[top >> 6] = block[i];
            }
    }

    int rows, columns;
    BitLines by_row, by_column;

  private:
    template <int width>
    static void swap_quadrants(uint64_t* block, uint64_t low) {
        for (int base = 0; base < 64; base += 2 * width)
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
