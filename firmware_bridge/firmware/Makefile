BUILD ?= build
PORT ?= /dev/ttyUSB0
# A Nano with the old bootloader needs 57600.
BAUD ?= 115200

$(BUILD)/board.hex: $(BUILD)/board.elf
	avr-objcopy -O ihex $< $@

$(BUILD)/board.elf: avr.c board.c board.h
	mkdir -p $(BUILD)
	avr-gcc -mmcu=atmega328p -DF_CPU=16000000UL -std=gnu11 -Os -Wall -Wextra -Werror -o $@ avr.c board.c

.PHONY: flash
flash: $(BUILD)/board.hex
	avrdude -p m328p -c arduino -P $(PORT) -b $(BAUD) -U flash:w:$<
