// The motor board on an ATmega328P at 16 MHz (an Arduino Nano), with PWM-and-direction motor drivers.
//
//   wheel          1    2    3    4
//   PWM            D3   D5   D6   D11    pull each low with 10 k: pins float during a reset
//   direction      D9   D10  D12  D13    high is backwards
//   encoder A      A0   A1   A2   A3     both edges count
//   encoder B      D2   D4   D7   D8
//   I2C on A4 and A5; the battery on A6, through 100 k over 10 k
#include <avr/interrupt.h>
#include <avr/io.h>
#include <avr/wdt.h>
#include <stdbool.h>
#include <string.h>
#include <util/atomic.h>
#include <util/twi.h>

#include "board.h"

#define BANDGAP_MV 1100UL
#define BATTERY_DIVIDER 11
#define ADC_BATTERY (_BV(REFS0) | 6)
#define ADC_BANDGAP (_BV(REFS0) | 14)
#define TWI_LISTEN (_BV(TWINT) | _BV(TWEA) | _BV(TWEN) | _BV(TWIE))

static const uint8_t direction_bits[BOARD_WHEELS] = {_BV(PB1), _BV(PB2), _BV(PB4), _BV(PB5)};

// Shared with the interrupts; the main loop touches these only while those are off.
static int16_t ticks[BOARD_WHEELS];
static uint8_t command[BOARD_COMMAND_BYTES];
static uint8_t status[BOARD_STATUS_BYTES];
static volatile bool command_waiting;

ISR(PCINT1_vect) {
    static uint8_t last_a;
    const uint8_t a = PINC, port_d = PIND;
    const uint8_t b =
        (port_d >> PD2 & 1) | (port_d >> PD4 & 1) << 1 | (port_d >> PD7 & 1) << 2 | (PINB & 1) << 3;
    uint8_t changed = a ^ last_a, forward = a ^ b;
    last_a = a;
    for (uint8_t at = 0; at < BOARD_WHEELS; at++, changed >>= 1, forward >>= 1) {
        if (changed & 1) ticks[at] += forward & 1 ? 1 : -1;
    }
}

ISR(TWI_vect) {
    static uint8_t buffer[BOARD_COMMAND_BYTES], at;
    _Static_assert(sizeof status <= sizeof buffer, "one buffer serves both directions");
    uint8_t control = TWI_LISTEN;
    switch (TW_STATUS) {
        case TW_SR_SLA_ACK:
            at = 0;
            break;
        case TW_SR_DATA_ACK:
            if (at == sizeof buffer) break;
            buffer[at++] = TWDR;
            if (at == sizeof buffer) {
                memcpy(command, buffer, sizeof command);
                command_waiting = true;
            }
            break;
        case TW_ST_SLA_ACK:
            memcpy(buffer, status, sizeof status);
            at = 0;
            // fall through
        case TW_ST_DATA_ACK:
            TWDR = at < sizeof status ? buffer[at++] : 0xFF;
            break;
        case TW_BUS_ERROR:
            control |= _BV(TWSTO);
            break;
    }
    TWCR = control;
}

// A hung loop starts the program again from here. The watchdog's own reset, which follows if interrupts are
// off too, stops the motors as well, but old Nano bootloaders never leave it.
ISR(WDT_vect) {
    OCR0A = OCR0B = OCR2A = OCR2B = 0;
    TWCR = 0;
    __asm__ volatile("jmp 0");
}

static void start_hardware(void) {
    MCUSR = 0;
    wdt_enable(WDTO_30MS);
    WDTCSR |= _BV(WDIE);
    DDRD = _BV(PD3) | _BV(PD5) | _BV(PD6);
    DDRB = _BV(PB1) | _BV(PB2) | _BV(PB3) | _BV(PB4) | _BV(PB5);
    PORTB = _BV(PB0);  // pull-ups for open-collector encoders
    PORTC = 0x0F;
    PORTD = _BV(PD2) | _BV(PD4) | _BV(PD7);
    // Phase-correct PWM at 3.9 kHz, which every motor driver takes. Unlike fast PWM,
    // it gives no pulse at a duty of 0.
    TCCR0A = _BV(COM0A1) | _BV(COM0B1) | _BV(WGM00);
    TCCR0B = _BV(CS01);
    TCCR2A = _BV(COM2A1) | _BV(COM2B1) | _BV(WGM20);
    TCCR2B = _BV(CS21);
    TCCR1B = _BV(WGM12) | _BV(CS11);
    OCR1A = F_CPU / 8 / 1000 * BOARD_STEP_MS - 1;
    PCMSK1 = 0x0F;
    PCICR = _BV(PCIE1);
    ADMUX = ADC_BATTERY;
    ADCSRA = _BV(ADEN) | _BV(ADSC) | _BV(ADPS2) | _BV(ADPS1) | _BV(ADPS0);
    TWAR = BOARD_ADDRESS << 1;
    TWCR = TWI_LISTEN;
    sei();
}

static void apply_duties(const Board* board) {
    static volatile uint8_t* const compares[BOARD_WHEELS] = {&OCR2B, &OCR0B, &OCR0A, &OCR2A};
    for (uint8_t at = 0; at < BOARD_WHEELS; at++) {
        const int16_t duty = board->wheels[at].duty;
        PORTB = duty < 0 ? PORTB | direction_bits[at] : PORTB & ~direction_bits[at];
        *compares[at] = (uint8_t)(duty < 0 ? -duty : duty);
    }
}

// The converter's reference is the supply, which is 4.7 V on USB, so the battery is compared with the chip's
// bandgap. Each input has one step to settle and one to convert.
static uint16_t measure_battery_mv(void) {
    static uint16_t battery_counts, battery_mv;
    static bool settling;
    if (settling) {
        ADCSRA |= _BV(ADSC);
    } else if (ADMUX == ADC_BATTERY) {
        battery_counts = ADC;
        ADMUX = ADC_BANDGAP;
    } else {
        battery_mv = (uint16_t)(battery_counts * BANDGAP_MV * BATTERY_DIVIDER / ADC);
        ADMUX = ADC_BATTERY;
    }
    settling = !settling;
    return battery_mv;
}

static void step(Board* board) {
    int16_t turned[BOARD_WHEELS];
    ATOMIC_BLOCK(ATOMIC_FORCEON) {
        memcpy(turned, ticks, sizeof ticks);
        memset(ticks, 0, sizeof ticks);
    }
    board_step(board, turned, measure_battery_mv());
    apply_duties(board);
    wdt_reset();
}

int main(void) {
    static Board board;
    uint8_t frame[BOARD_COMMAND_BYTES];
    start_hardware();
    for (;;) {
        if (TIFR1 & _BV(OCF1A)) {
            TIFR1 = _BV(OCF1A);
            step(&board);
        } else if (command_waiting) {
            ATOMIC_BLOCK(ATOMIC_FORCEON) {
                memcpy(frame, command, sizeof command);
                command_waiting = false;
            }
            board_receive(&board, frame);
        } else {
            continue;
        }
        board_status(&board, frame);
        ATOMIC_BLOCK(ATOMIC_FORCEON) { memcpy(status, frame, sizeof status); }
    }
}
