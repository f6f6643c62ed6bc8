// The motor board's logic: portable C with no I/O. A port (avr.c) feeds it bus bytes and encoder
// ticks, and applies `duty`.
//
// Frames are little-endian, and end with a CRC-16/CCITT-FALSE of the register and the body.
//   write 0x10: sequence u8, flags u8, full speed u16, 4 wheel speeds i16, CRC u16
//   read  0x20: version u8, last sequence u8, stalled wheels u8, millivolts u16, 4 wheel speeds i16, CRC u16
// Speeds are encoder ticks a second, and the full speed is a wheel's at full duty.
#pragma once

#include <stdint.h>

enum {
    BOARD_VERSION = 1,
    BOARD_ADDRESS = 0x42,
    BOARD_WHEELS = 4,
    BOARD_STEP_MS = 10,
    BOARD_TIMEOUT_MS = 250,  // without a fresh command, the motors stop
    BOARD_STALL_MS = 500,    // a wheel driven hard for this long in vain stops them all
    BOARD_FULL_DUTY = 255,
    BOARD_COMMAND_REGISTER = 0x10,
    BOARD_COMMAND_BYTES = 15,  // with the register
    BOARD_STATUS_REGISTER = 0x20,
    BOARD_STATUS_BYTES = 15,
    BOARD_CLEAR_STALL = 0x01,
};

typedef struct {
    int16_t target;
    int32_t speed;     // smoothed
    int32_t integral;  // the sum of each step's error in speed
    uint16_t stuck_ms;
    int16_t duty;  // the output, within +-BOARD_FULL_DUTY
} Wheel;

// All zeros is a board at rest.
typedef struct {
    Wheel wheels[BOARD_WHEELS];
    uint16_t full_speed;
    uint16_t time_left_ms;
    uint16_t battery_mv;
    uint8_t sequence;
    uint8_t stalled;  // a bit for each wheel
} Board;

// Obeys a frame of BOARD_COMMAND_BYTES, unless it is damaged or a repeat.
void board_receive(Board* board, const uint8_t* frame);

// Runs every BOARD_STEP_MS, with the ticks that each wheel has turned since the last step.
void board_step(Board* board, const int16_t* ticks, uint16_t battery_mv);

// Fills BOARD_STATUS_BYTES.
void board_status(const Board* board, uint8_t* frame);
