#include "board.h"

#include <stdbool.h>

enum {
    STEPS_PER_S = 1000 / BOARD_STEP_MS,
    SMOOTHING_STEPS = 4,
    INTEGRAL_STEPS = 10,  // the controller's integral time
};

static uint16_t checksum(uint8_t reg, const uint8_t* body, uint8_t size) {
    uint16_t crc = 0xFFFF;
    for (int8_t at = -1; at < size; at++) {
        crc ^= (uint16_t)((uint16_t)(at < 0 ? reg : body[at]) << 8);
        for (uint8_t bit = 0; bit < 8; bit++) crc = (uint16_t)(crc << 1) ^ (crc & 0x8000 ? 0x1021 : 0);
    }
    return crc;
}

static uint16_t get_u16(const uint8_t* bytes) { return (uint16_t)(bytes[0] | (uint16_t)bytes[1] << 8); }

static void put_u16(uint8_t* bytes, uint16_t value) {
    bytes[0] = (uint8_t)value;
    bytes[1] = (uint8_t)(value >> 8);
}

static int32_t clamp(int32_t value, int32_t limit) {
    return value > limit ? limit : value < -limit ? -limit : value;
}

void board_receive(Board* board, const uint8_t* frame) {
    const uint8_t* body = frame + 1;
    const uint8_t size = BOARD_COMMAND_BYTES - 3;
    if (frame[0] != BOARD_COMMAND_REGISTER || get_u16(body + size) != checksum(frame[0], body, size)) return;
    // A host stuck on one frame is as dead as a silent one.
    if (body[0] == board->sequence || get_u16(body + 2) == 0) return;
    board->sequence = body[0];
    if (body[1] & BOARD_CLEAR_STALL) board->stalled = 0;
    board->full_speed = get_u16(body + 2);
    for (uint8_t at = 0; at < BOARD_WHEELS; at++)
        board->wheels[at].target = (int16_t)get_u16(body + 4 + 2 * at);
    board->time_left_ms = BOARD_TIMEOUT_MS;
}

static void wheel_rest(Wheel* wheel) {
    wheel->target = wheel->duty = 0;
    wheel->integral = 0;
    wheel->stuck_ms = 0;
}

// Feed-forward and PI. The integral sums raw ticks, so even a coarse encoder gives the right mean speed.
static void wheel_control(Wheel* wheel, int32_t raw_speed, int32_t full_speed) {
    wheel->integral = clamp(wheel->integral + wheel->target - raw_speed, full_speed * INTEGRAL_STEPS);
    const int32_t effort = 2 * (int32_t)wheel->target - wheel->speed + wheel->integral / INTEGRAL_STEPS;
    wheel->duty = (int16_t)(clamp(effort, full_speed) * BOARD_FULL_DUTY / full_speed);
    // With a loose or reversed encoder the controller would run the wheel flat out.
    const bool driven_hard = clamp(wheel->duty, BOARD_FULL_DUTY / 2) != wheel->duty;
    const bool follows = wheel->duty > 0 ? raw_speed > 0 : raw_speed < 0;
    wheel->stuck_ms = driven_hard && !follows ? wheel->stuck_ms + BOARD_STEP_MS : 0;
}

void board_step(Board* board, const int16_t* ticks, uint16_t battery_mv) {
    board->battery_mv = battery_mv;
    if (board->time_left_ms) board->time_left_ms -= BOARD_STEP_MS;
    for (uint8_t at = 0; at < BOARD_WHEELS; at++) {
        Wheel* wheel = &board->wheels[at];
        const int32_t raw_speed = (int32_t)ticks[at] * STEPS_PER_S;
        wheel->speed += (raw_speed - wheel->speed) / SMOOTHING_STEPS;
        if (board->time_left_ms && !board->stalled && wheel->target) {
            wheel_control(wheel, raw_speed, board->full_speed);
        } else {
            wheel_rest(wheel);
        }
        if (wheel->stuck_ms >= BOARD_STALL_MS) board->stalled |= (uint8_t)(1 << at);
    }
}

void board_status(const Board* board, uint8_t* frame) {
    const uint8_t size = BOARD_STATUS_BYTES - 2;
    frame[0] = BOARD_VERSION;
    frame[1] = board->sequence;
    frame[2] = board->stalled;
    put_u16(frame + 3, board->battery_mv);
    for (uint8_t at = 0; at < BOARD_WHEELS; at++) {
        put_u16(frame + 5 + 2 * at, (uint16_t)clamp(board->wheels[at].speed, INT16_MAX));
    }
    put_u16(frame + size, checksum(BOARD_STATUS_REGISTER, frame, size));
}
