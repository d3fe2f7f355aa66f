/* Reads the file "rows", and writes to "answers" each row's outputs and clock ticks, and at last
 * the deepest stack. All but `answer` is inlined, so that nothing else marks the stack. */
#define INLINE static inline __attribute__((always_inline))

#if defined __arm__
INLINE int host(int operation, const void *arguments)
{
    register int r0 __asm__("r0") = operation;
    register const void *r1 __asm__("r1") = arguments;
    __asm__ volatile("bkpt 0xAB" : "+r"(r0) : "r"(r1) : "memory");
    return r0;
}
#define HOST(operation, a, b, c) __extension__({ int list[] = {a, (int)(b), c}; host(operation, list); })
#define OPEN(name, writing) HOST(1, (int)name, writing ? 5 : 1, sizeof name - 1)
#define READ(file, data, size) HOST(6, file, data, size)
#define WRITE(file, data, size) HOST(5, file, data, size)
#define SYSTICK ((volatile uint32_t *)0xE000E010)
#define CLOCK() (-SYSTICK[2])
#define CLOCK_MASK 0xFFFFFFu
#define STACK(pointer) __asm__ volatile("mov %0, sp" : "=r"(pointer))
extern uint8_t end[];
#define FLOOR(top) end

#elif defined __riscv
INLINE int host(int operation, int a, int b, int c, int d)
{
    register int a0 __asm__("a0") = a, a1 __asm__("a1") = b, a2 __asm__("a2") = c;
    register int a3 __asm__("a3") = d, a7 __asm__("a7") = operation;
    __asm__ volatile("ecall" : "+r"(a0) : "r"(a1), "r"(a2), "r"(a3), "r"(a7) : "memory");
    return a0;
}
#define OPEN(name, writing) host(56, -100, (int)name, writing ? 0101 : 0, 0600)
#define READ(file, data, size) host(63, file, (int)(data), size, 0)
#define WRITE(file, data, size) host(64, file, (int)(data), size, 0)
#define CLOCK() 0u
#define CLOCK_MASK 0u
#define STACK(pointer) __asm__ volatile("mv %0, sp" : "=r"(pointer))
#define FLOOR(top) (top - 32768)

#else /* simavr.c answers at these registers */
#include <avr/io.h>
#include <avr/sleep.h>
#define OPEN(name, writing) 0
#define READ(file, data, size) for (unsigned n = 0; n < size; n++) ((uint8_t *)(data))[n] = GPIOR1
#define WRITE(file, data, size) for (unsigned n = 0; n < size; n++) GPIOR1 = ((uint8_t *)(data))[n]
#define CLOCK() __extension__({ uint32_t now; GPIOR2 = 0; \
    for (uint8_t n = 0; n < 4; n++) ((uint8_t *)&now)[n] = GPIOR2; now; })
#define CLOCK_MASK 0xFFFFFFFFu
#define STACK(pointer) (pointer = (uint8_t *)SP)
extern uint8_t __heap_start[];
#define FLOOR(top) __heap_start
#endif

static row_type row[WIDTH];
static out_type results[OUTPUTS];

__attribute__((noinline)) static void answer_all(void)
{
    const int in = OPEN("rows", 0), out = OPEN("answers", 1);
    volatile uint8_t *top, *mark;
    STACK(top);
    for (mark = FLOOR(top); mark < top; mark++) *mark = 0xA5;
    uint32_t idle = CLOCK();
    idle = CLOCK() - idle;
    for (uint32_t i = 0; i < ROWS; i++) {
        READ(in, row, sizeof row);
        uint32_t ticks = CLOCK();
        answer(row, results);
        ticks = (CLOCK() - ticks - idle) & CLOCK_MASK;
        WRITE(out, results, sizeof results);
        WRITE(out, &ticks, 4);
    }
    for (mark = FLOOR(top); mark < top && *mark == 0xA5;) mark++;
    uint32_t depth = (uint32_t)(top - mark);
    WRITE(out, &depth, 4);
}

#if defined __arm__
#ifdef __cplusplus
extern "C"
#endif
void reset(void)
{
#ifdef __ARM_FP
    *(volatile uint32_t *)0xE000ED88 |= 0xFu << 20; /* switch the floating-point unit on */
#endif
    SYSTICK[1] = CLOCK_MASK;
    SYSTICK[0] = 5;
    answer_all();
    host(0x18, (void *)0x20026); /* exit with success */
}
__attribute__((section(".vectors"))) void *vectors[] = {(void *)0x20004000, (void *)reset};
#elif defined __riscv
void reset(void)
{
    answer_all();
    host(93, 0, 0, 0, 0);
}
#else
int main(void)
{
    answer_all();
    sleep_mode(); /* with interrupts off, which ends the simulation */
}
#endif
