/* The Python regular expressions with which a quantisation config picks modules. */
#ifndef FFK_CHECKPOINT_SCHEMES_PATTERN_H
#define FFK_CHECKPOINT_SCHEMES_PATTERN_H

typedef enum ffk_match {
    FFK_MATCH_NO,
    FFK_MATCH_YES,
    FFK_MATCH_UNSUPPORTED
} ffk_match;

/* As re.match(): from the start of the text. Unsupported are patterns that POSIX would read in
 * another way, and those that could take it very long: look-arounds, back-references, counted
 * repeats and repeated groups. */
ffk_match ffk_pattern_match(const char *pattern, const char *text);

#endif
