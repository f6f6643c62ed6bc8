// Runs the motor board's AVR build in simavr: sends one command, turns the encoders, and watches the outputs.
// It plays the chip's I2C hardware itself, by status code and interrupt.
#include <avr_adc.h>
#include <avr_ioport.h>
#include <sim_avr.h>
#include <sim_elf.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { CYCLES_PER_US = 16, TWI_VECTOR = 24, PORTB = 0x25, TWSR = 0xB9, TWDR = 0xBB };

static avr_t* avr;

static void run_us(long duration_us) {
    const avr_cycle_count_t end = avr->cycle + duration_us * CYCLES_PER_US;
    while (avr->cycle < end) {
        if (avr_run(avr) == cpu_Crashed) exit(1);
    }
}

static uint8_t bus_event(uint8_t status, uint8_t byte) {
    avr->data[TWSR] = status;
    avr->data[TWDR] = byte;
    for (int at = 0; at < avr->interrupts.vector_count; at++) {
        if (avr->interrupts.vector[at]->vector == TWI_VECTOR)
            avr_raise_interrupt(avr, avr->interrupts.vector[at]);
    }
    run_us(90);  // one byte at 100 kHz
    return avr->data[TWDR];
}

static void send(const char* hex, int spoil) {
    bus_event(0x60, 0);
    for (unsigned byte; sscanf(hex, "%2x", &byte) == 1; hex += 2) bus_event(0x80, byte ^ (spoil && !hex[2]));
    bus_event(0xA0, 0);
}

static int duty(int wheel) {
    static const int compares[] = {0xB4, 0x48, 0x47, 0xB3}, direction_bits[] = {1, 2, 4, 5};
    return avr->data[compares[wheel]] * (avr->data[PORTB] >> direction_bits[wheel] & 1 ? -1 : 1);
}

static void show(const char* label) {
    printf("%s: %d %d %d %d\n", label, duty(0), duty(1), duty(2), duty(3));
}

static void set_pin(char port, int pin, int level) {
    avr_raise_irq(avr_io_getirq(avr, AVR_IOCTL_IOPORT_GETIRQ(port), pin), level);
}

// Each wheel turns at 500 ticks a second, the way that it is driven.
static void turn_wheels(int duration_ms) {
    static const int b_pins[] = {2, 4, 7, 0};
    int phases[4] = {0};
    for (int ms = 0; ms < duration_ms; ms++) {
        for (int wheel = 0; wheel < 4; wheel++) {
            const int phase = (phases[wheel] += duty(wheel) < 0 ? 3 : 1) % 4;
            set_pin(wheel == 3 ? 'B' : 'D', b_pins[wheel], phase >= 2);
            set_pin('C', wheel, phase == 1 || phase == 2);
        }
        run_us(1000);
    }
}

int main(int count, char** words) {
    elf_firmware_t firmware = {0};
    if (count != 3 || elf_read_firmware(words[1], &firmware)) return 2;
    avr = avr_make_mcu_by_name("atmega328p");
    avr_init(avr);
    avr_load_firmware(avr, &firmware);
    avr->frequency = CYCLES_PER_US * 1000000;
    avr->avcc = 4700;  // on USB power
    avr_raise_irq(avr_io_getirq(avr, AVR_IOCTL_ADC_GETIRQ, ADC_IRQ_ADC6), 12000 / 11);
    run_us(50000);
    send(words[2], 1);
    run_us(30000);
    show("before");

    send(words[2], 0);
    const avr_cycle_count_t commanded = avr->cycle;
    run_us(15000);
    show("driving");
    turn_wheels(180);
    printf("status: ");
    for (int at = 0; at < 15; at++) printf("%02x", bus_event(at ? 0xB8 : 0xA8, 0));
    bus_event(0xC0, 0);

    avr_cycle_count_t powered = commanded;
    for (int round = 0; round < 150; round++) {
        send(words[2], 1);  // damaged frames must not keep it going
        if (duty(0) || duty(1) || duty(2) || duty(3)) powered = avr->cycle;
    }
    printf("\nstopped after ms: %.1f\n", (powered - commanded) / (CYCLES_PER_US * 1000.0));
    return 0;
}
