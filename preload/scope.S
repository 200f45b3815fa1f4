// Word whyoom_call_in_scope_N(void* function, const Word* arguments), for N arguments.
// A plain call, in a frame whose personality routine is whyoom_leave_scope.
        .section .text.hot, "ax", @progbits

        .macro  call_in_scope name, count
        .globl  \name
        .hidden \name
        .type   \name, @function
\name:
        .cfi_startproc
        .cfi_personality 0x1b, whyoom_leave_scope
        subq    $8, %rsp
        .cfi_adjust_cfa_offset 8
        .set    .Lleft, \count
        .rept   \count - 6
        .set    .Lleft, .Lleft - 1
        pushq   8 * .Lleft(%rsi)
        .cfi_adjust_cfa_offset 8
        .endr
        movq    %rdi, %rax
        movq    40(%rsi), %r9
        movq    32(%rsi), %r8
        movq    24(%rsi), %rcx
        movq    16(%rsi), %rdx
        movq    (%rsi), %rdi
        movq    8(%rsi), %rsi
        call    *%rax
        addq    $8 * (\count - 5), %rsp
        .cfi_def_cfa_offset 8
        ret
        .cfi_endproc
        .size   \name, . - \name
        .endm

        call_in_scope whyoom_call_in_scope_8, 8
        call_in_scope whyoom_call_in_scope_16, 16

        .section .note.GNU-stack, "", @progbits
