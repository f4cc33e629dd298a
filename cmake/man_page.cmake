# Makes one man page, PAGE, from the Markdown file SOURCE, by way of LOWDOWN. It takes the part of the
# file under HEADING. With a HEADER, the synopsis lists that header's calls. A SYNOPSIS that is
# given replaces the part's first paragraph.
cmake_minimum_required(VERSION 3.16)

file(READ ${SOURCE} text)
string(REGEX REPLACE "([][+.])" "\\\\\\1" pattern "${HEADING}")
if(NOT "\n${text}" MATCHES "\n(#+) ${pattern}\n(.*)")
  message(FATAL_ERROR "${SOURCE} has no heading \"${HEADING}\"")
endif()
set(level ${CMAKE_MATCH_1})
string(REGEX REPLACE "\n${level} .*" "" text "${CMAKE_MATCH_2}")

# The part's own headings become the page's sections.
while(text MATCHES "\n#${level} ([^\n]*)")
  string(TOUPPER "${CMAKE_MATCH_1}" title)
  string(REPLACE "${CMAKE_MATCH_0}\n" "\n# ${title}\n" text "${text}")
endwhile()

# A link keeps its text, and the name of the page that it leads to.
string(REGEX REPLACE "\\[([a-z]+\\.md)\\]\\([^)]*\\)" "\\1" text "${text}")
string(REGEX REPLACE "\\[([^]]*)\\]\\(([a-z]+\\.md)[^)]*\\)" "\\1 (\\2)" text "${text}")
string(REGEX REPLACE "\\[([^]]*)\\]\\([^)]*\\)" "\\1" text "${text}")

# The tables are too wide for a terminal, so each becomes a definition list. If it has more than two
# columns, each cell is labelled with its column's heading.
while(text MATCHES "\n\\|([^|]*)\\|([^\n]*)\\|\n\\| --[^\n]*\n((\\|[^\n]*\n)+)")
  set(table "${CMAKE_MATCH_0}")
  set(rows "${CMAKE_MATCH_3}")
  string(REPLACE "|" ";" headings "${CMAKE_MATCH_2}")
  set(caption "${CMAKE_MATCH_1}")
  if(caption MATCHES "`")
    string(STRIP "${caption}" caption)
    string(PREPEND rows "${caption}:\n\n")
  endif()
  set(row "\\| ([^|]*) \\|")
  set(entry "\\1\n:")
  set(column 1)
  foreach(heading ${headings})
    math(EXPR column "${column} + 1")
    string(REGEX REPLACE " $" ":" label "${heading}")
    if(heading STREQUAL headings)
      set(label "")
    endif()
    string(APPEND row " ([^|]*)\\|")
    string(APPEND entry "${label} \\${column}  \n")
  endforeach()
  string(REGEX REPLACE "${row}\n" "${entry}\n" rows "${rows}")
  string(REGEX REPLACE "(\n:?) [^:\n]*: +\n" "\\1" rows "${rows}") # empty cells
  string(REGEX REPLACE " +\n\n" "\n\n" rows "${rows}")
  string(REPLACE "${table}" "\n${rows}" text "${text}")
endwhile()

if(HEADER)
  file(READ ${HEADER} header)
  string(REGEX MATCHALL "\n[a-z][a-z_0-9 *]*[ *]far_[a-z_]+\\([^;{]*\\)" calls "${header}")
  list(FILTER calls EXCLUDE REGEX "^\ntypedef")
  list(JOIN calls ";\n" calls)
  string(REGEX REPLACE "\n  +" " " calls "${calls}")
  string(REGEX REPLACE "\n([^\n]+)" "\n`\\1`\n" calls "${calls};")
  set(text "# SYNOPSIS\n\n`#include <${NAME}>`\n${calls}\n# DESCRIPTION\n${text}")
elseif(SYNOPSIS)
  string(REGEX MATCH "\n\n.*" text "${text}")
  set(text "# SYNOPSIS\n\n${SYNOPSIS}\n# DESCRIPTION${text}")
elseif(text MATCHES "^\n((    [^\n]*\n)+)(.*)")
  set(text "# SYNOPSIS\n\n${CMAKE_MATCH_1}\n# DESCRIPTION\n${CMAKE_MATCH_3}")
else()
  string(PREPEND text "# DESCRIPTION\n")
endif()

file(WRITE ${MARKDOWN} "# NAME\n\n${NAME} - ${SUMMARY}\n\n${text}\n\n# SEE ALSO

**farside**(1), **oshcc**(1), **oshrun**(1), **farside.h**(3), **farside-settings**(7).

The pages whose names end in .md are in share/doc/farside/docs, in the install.\n")
string(TOUPPER ${NAME} title)
execute_process(COMMAND ${LOWDOWN} -s -Tman --out-no-smarty --parse-no-intraemph --parse-no-metadata
  -M title=${title} -M section=${SECTION} -M "source=Farside ${VERSION}" ${MARKDOWN}
  OUTPUT_VARIABLE page RESULT_VARIABLE failure)
if(failure)
  message(FATAL_ERROR "lowdown cannot convert ${MARKDOWN}")
endif()
# Terminals have no font C. Hyphenation, and typographic hyphens, would break options that are copied.
string(REPLACE "\\fC" "\\fB" page "${page}")
string(REGEX REPLACE "(\n\\.TH [^\n]*\n)" "\\1.nr HY 0\n.nh\n.ad l\n.char - \\\\-\n" page "${page}")
file(WRITE ${PAGE} "${page}")
