// void whyoom_call_in_scope(void (*function)(void*), void* argument)
// A plain call, in a frame whose personality routine is whyoom_leave_scope.
        .text
        .globl  whyoom_call_in_scope
        .hidden whyoom_call_in_scope
        .type   whyoom_call_in_scope, @function
whyoom_call_in_scope:
        .cfi_startproc
        .cfi_personality 0x1b, whyoom_leave_scope
        subq    $8, %rsp
        .cfi_adjust_cfa_offset 8
        movq    %rdi, %rax
        movq    %rsi, %rdi
        call    *%rax
        addq    $8, %rsp
        .cfi_adjust_cfa_offset -8
        ret
        .cfi_endproc
        .size   whyoom_call_in_scope, . - whyoom_call_in_scope

        .section .note.GNU-stack, "", @progbits
