// glibc searches the RUNPATH of dlopen's caller, so we must reach it by a jump.
        .text
        .globl  dlopen
        .type   dlopen, @function
dlopen:
        .cfi_startproc
        endbr64
        pushq   %rsi
        .cfi_adjust_cfa_offset 8
        movq    8(%rsp), %rsi           // the caller
        call    whyoom_sim_choose_library
        popq    %rsi
        .cfi_adjust_cfa_offset -8
        movq    %rax, %rdi
        jmp     *%rdx
        .cfi_endproc
        .size   dlopen, . - dlopen

        .section .note.GNU-stack, "", @progbits
