# Writes a man page from the docs, which stay the only source. Give it a page of Markdown, after a
# header if the synopsis is that header's calls, and the variables `name`, `section`, `summary`,
# `version` and `part`: the heading to take, or nothing for the whole page.

BEGIN {
    print ".\\\" -*- coding: UTF-8 -*-"
    printf ".TH \"%s\" %s \"\" \"Farside %s\"\n", toupper(name), section, version
    print ".nh\n.ad l\n.SH NAME\n" escaped(name) " \\- " summary
}

function replaced(text, old, new,    result, at) {
    for (result = ""; (at = index(text, old)) > 0; text = substr(text, at + length(old)))
        result = result substr(text, 1, at - 1) new
    return result text
}

function escaped(text) {
    text = replaced(replaced(text, "\\", "\\e"), "-", "\\-")
    return replaced(replaced(text, "'", "\\(aq"), "\"", "\\(dq")
}

# What lies between two marks, in a font.
function marked(text, pattern, width, font,    result) {
    for (result = ""; match(text, pattern); text = substr(text, RSTART + RLENGTH))
        result = result substr(text, 1, RSTART - 1) font \
            substr(text, RSTART + width, RLENGTH - 2 * width) "\\fR"
    return result text
}

# A link keeps its text, and the name of its page if it leads to another.
function unlinked(text,    result, link, page) {
    for (result = ""; match(text, /\[[^]]*\]\([^)]*\)/); result = result link) {
        result = result substr(text, 1, RSTART - 1)
        page = link = substr(text, RSTART + 1, RLENGTH - 2)
        text = substr(text, RSTART + RLENGTH)
        sub(/\]\(.*/, "", link)
        sub(/.*\]\(/, "", page)
        sub(/#.*/, "", page)
        if (page ~ /\.md$/ && page != link)
            link = link " (" page ")"
    }
    return result text
}

function prose(text,    pieces, count, i, result) {
    count = split(escaped(unlinked(text)), pieces, "`")
    for (i = 1; i <= count; i++)
        result = result (i % 2 ? pieces[i] : "\\fB" replaced(pieces[i], "*", "\001") "\\fR")
    result = marked(marked(result, "[*][*][^*]+[*][*]", 2, "\\fB"), "[*][^*]+[*]", 1, "\\fI")
    return "\\&" replaced(result, "\001", "*")
}

function end_block() {
    if (block == "code")
        print ".fi\n.RE"
    else if (paragraph != "")
        print prose(paragraph)
    block = paragraph = ""
}

# Code that comes before all prose is the synopsis.
function begin_block(kind) {
    end_block()
    if (stage == "" && kind == "code")
        print ".SH " (stage = "SYNOPSIS")
    else if (stage == "" || stage == "SYNOPSIS")
        print ".SH " (stage = "DESCRIPTION")
    else if (kind == "code" || kind == "paragraph")
        print ".PP"
    if (kind == "code")
        print ".RS " (stage == "SYNOPSIS" ? 0 : 4) "\n.nf"
    block = kind
}

function read_cells(cells,    count, i) {
    count = split(replaced(substr($0, 2), "\\|", "\001"), cells, "|") - 1
    for (i = 1; i <= count; i++) {
        gsub(/^ +| +$/, "", cells[i])
        cells[i] = replaced(cells[i], "\001", "|")
    }
    return count
}

FILENAME ~ /\.h$/ {
    if (FNR == 1)
        print ".SH " (stage = "SYNOPSIS") "\n.B #include <" name ">"
    if (call != "" || /^[a-z].*[ *]far_[a-z_]*\(/ && !/^typedef/)
        call = call $0
    if (call ~ /;$/) {
        gsub(/  +/, " ", call)
        print ".IP \"\" 4\n.ti -4\n" marked(call, "far_[a-z_]*[(]", 0, "\\fB")
        call = ""
    }
    next
}

/^```/ {
    end_block()
    is_fenced = !is_fenced
    next
}

/^#+ / && !is_fenced {
    end_block()
    title = substr($0, length($1) + 2)
    if (level && length($1) <= level)
        exit
    if (level)
        print (length($1) == level + 1 ? ".SH " : ".SS ") (stage = escaped(toupper(title)))
    else if (part == "" || part == title)
        level = length($1)
    next
}

!level || /^<!--/ { next }

is_fenced || /^    / && block != "item" {
    if (block != "code")
        begin_block("code")
    print "\\&" escaped(is_fenced ? $0 : substr($0, 5))
    next
}

/^$/ { end_block(); next }

# A row is a tagged paragraph. With more than two columns, each cell is named.
/^\|/ {
    if (block != "table") {
        begin_block("table")
        columns = read_cells(headings)
        if (headings[1] ~ /`/)
            print ".PP\n" prose(headings[1] ":")
    } else if (!/^\| *-+/) {
        read_cells(cells)
        print ".TP\n" prose(cells[1])
        for (column = 2; column <= columns; column++)
            if (cells[column] != "")
                print prose((columns > 2 ? headings[column] ": " : "") cells[column]) "\n.br"
    }
    next
}

/^- / {
    begin_block("item")
    print ".IP \\(bu 2"
    sub(/^- /, "")
}

{
    if (block == "")
        begin_block("paragraph")
    sub(/^ +/, "")
    paragraph = paragraph (paragraph == "" ? "" : " ") $0
}

END {
    end_block()
    print ".SH SEE ALSO"
    print ".BR farside (1),\n.BR oshcc (1),\n.BR oshrun (1),\n.BR farside.h (3),"
    print ".BR farside\\-settings (7).\n.PP"
    print "The pages whose names end in .md are in share/doc/farside/docs, in the install."
    if (!level) {
        print FILENAME " has no heading \"" part "\"" | "cat >&2"
        exit 1
    }
}
