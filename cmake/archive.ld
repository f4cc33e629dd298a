/* Marks the code of libfarside.a, so that the checker and the profiler can tell it from that of the
 * program around it. */
SECTIONS {
  .text : {
    HIDDEN(archive_code_begin = .);
    *(.text .text.*)
    HIDDEN(archive_code_end = .);
  }
}
