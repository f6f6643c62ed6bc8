BUILD ?= build
PORT ?= /dev/ttyUSB0

$(BUILD)/board.hex: $(BUILD)/board.elf
	avr-objcopy -O ihex $< $@

$(BUILD)/board.elf: avr.c board.c board.h
	mkdir -p $(BUILD)
	avr-gcc -mmcu=atmega328p -DF_CPU=16000000UL -std=gnu11 -Os -Wall -Wextra -Werror -o $@ avr.c board.c

.PHONY: flash
flash: $(BUILD)/board.hex
	avrdude -p m328p -c arduino -P $(PORT) -U flash:w:$<
