// Embeds a kernel binary as NAME and NAME_end, both local to the object file.
#pragma once

// Where the assembler finds the bundle's files: relative to where the compiler runs, or to an -I folder.
#ifndef INGOT_BUNDLE_DIR
#define INGOT_BUNDLE_DIR ""
#endif

// The zero byte at the end is for PTX, which is loaded as a string.
#define INGOT_EMBED(name, file)                                                                     \
  asm(".pushsection .rodata\n.balign 64\n" #name ":\n.incbin \"" INGOT_BUNDLE_DIR file "\"\n" #name \
      "_end:\n"                                                                                     \
      ".byte 0\n.popsection");                                                                      \
  extern "C" __attribute__((visibility("hidden"))) const char name[], name##_end[]
