/* Runs firmware.c on an ATmega328P. GPIOR1 reads "rows" and writes "answers". A write to GPIOR2
 * notes the count of cycles, and reads give its bytes. */
#include <simavr/sim_avr.h>
#include <simavr/sim_io.h>
#include <stdio.h>

enum { GPIOR1 = 0x4A, GPIOR2 = 0x4B };
static uint64_t cycles;

static uint8_t get(avr_t *avr, avr_io_addr_t at, void *file) { return fgetc(file); }
static void put(avr_t *avr, avr_io_addr_t at, uint8_t byte, void *file) { fputc(byte, file); }
static void note(avr_t *avr, avr_io_addr_t at, uint8_t byte, void *none) { cycles = avr->cycle << 8; }
static uint8_t tell(avr_t *avr, avr_io_addr_t at, void *none) { return cycles >>= 8; }

int main(int count, char **arguments)
{
    avr_t *avr = avr_make_mcu_by_name("atmega328p");
    avr_init(avr);
    fread(avr->flash, 1, avr->flashend + 1, fopen(arguments[1], "rb"));
    avr_register_io_read(avr, GPIOR1, get, fopen("rows", "rb"));
    avr_register_io_write(avr, GPIOR1, put, fopen("answers", "wb"));
    avr_register_io_read(avr, GPIOR2, tell, NULL);
    avr_register_io_write(avr, GPIOR2, note, NULL);
    int state = cpu_Running;
    while (state != cpu_Done && state != cpu_Crashed) state = avr_run(avr);
    return state == cpu_Crashed;
}
