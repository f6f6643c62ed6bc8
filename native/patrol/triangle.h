// A symmetric matrix that can grow, stored as the 8 x 8 blocks of its lower triangle in reading order.
// Vectors are padded with zeros to whole blocks.
#pragma once

enum { BLOCK = 8 };

double triangle_at(const double* matrix, int row, int column);
void triangle_clear_line(double* matrix, int size, int line);
// matrix += factor u u'
void triangle_add(double* matrix, int size, double factor, const double* u);
// y = matrix x. With `u`, it first adds u u' in the same pass, so that the matrix is read once.
// Going `backwards` every other time meets first what is still in the cache.
void triangle_multiply(double* matrix, int size, int backwards, const double* u, const double* x, double* y);
