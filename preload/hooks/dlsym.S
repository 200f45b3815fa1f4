// glibc resolves RTLD_NEXT and RTLD_DEFAULT from its caller's return address, so we must reach it
// by a jump. No compiler promises one at every optimisation level.
        .text
        .globl  dlsym
        .type   dlsym, @function
dlsym:
        .cfi_startproc
        endbr64
        pushq   %rdi
        .cfi_adjust_cfa_offset 8
        pushq   %rsi
        .cfi_adjust_cfa_offset 8
        pushq   %rsi                    // aligns the stack
        .cfi_adjust_cfa_offset 8
        call    whyoom_choose_dlsym
        popq    %rsi
        .cfi_adjust_cfa_offset -8
        popq    %rsi
        .cfi_adjust_cfa_offset -8
        popq    %rdi
        .cfi_adjust_cfa_offset -8
        jmp     *%rax
        .cfi_endproc
        .size   dlsym, . - dlsym

        .section .note.GNU-stack, "", @progbits
