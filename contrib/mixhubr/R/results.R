require_result <- function(result) {
  if (is.null(attr(result, "stored"))) {
    stop("Give the whole result of mh_compare() or mh_fit().", call. = FALSE)
  }
}

mh_table <- function(result, name) {
  require_result(result)
  tables <- attr(result, "tables")
  if (missing(name)) return(names(tables))
  if (!name %in% names(tables)) {
    stop("This result has no table ", name, ". Choose from: ", toString(names(tables)), ".")
  }
  tables[[name]]
}

# A part of a result is a data frame and no more.
`[.mh_result` <- function(x, ...) {
  attributes(x) <- attributes(x)[c("names", "row.names")]
  class(x) <- "data.frame"
  x[...]
}

# A contrast of quantile scores is another estimand, which must not pass for the others'.
marked_methods <- function(rows) {
  ifelse(rows$contrast == "ranks", paste(rows$method, "(ranks)"), rows$method)
}

# The columns that tell apart the parts of a result of several.
several <- c("outcome", "category")

own_fit <- paste(
  "own fit: the method's own estimate, in the column shrunken.",
  "The others are of a full or debiased model."
)

print.mh_result <- function(x, digits = 3, ...) {
  if (!all(c("method", "effect", "contrast") %in% names(x))) return(NextMethod())
  every <- length(unique(x$method)) == 1 || !"mixture" %in% x$effect
  rows <- x[every | x$effect == "mixture", ]
  rows$method <- marked_methods(rows)
  rows$effect <- ifelse(rows$effect == "mixture", "mixture", rows$exposure)
  names(rows)[names(rows) == "shrunken"] <- "own fit"
  shown <- c(several, "method", "effect", "time", "scale", "estimate", "lower", "upper", "own fit")
  print(rows[intersect(shown, names(rows))], digits = digits, row.names = FALSE, ...)
  if (!every) cat("... and", nrow(x) - nrow(rows), "rows for single exposures.\n")
  compared <- unique(rows[c("effect", "comparing")])
  compared <- compared[!duplicated(compared$comparing), ]
  ran <- attr(x, "tables")$methods
  who <- trimws(paste(ran$outcome, ran$category, ran$method))
  said <- function(text) paste0(who, ": ", text)[!is.na(text) & nzchar(text)]
  writeLines(c("", strwrap(exdent = 2, c(
    paste0(ifelse(compared$effect == "mixture", "Mixture: ", "Single: "), compared$comparing, "."),
    if ("ranks" %in% x$contrast) "(ranks): a contrast of quantile scores, a different estimand.",
    if ("shrunken" %in% names(x)) own_fit,
    said(ran$reason),
    said(ifelse(grepl("^none", ran$interval), sub("^none", "no interval", ran$interval), "")),
    said(ran$notes),
    attr(x, "notes")
  ))))
  invisible(x)
}

summary.mh_result <- function(object, ...) {
  ran <- mh_table(object, "methods")
  ran[intersect(c(several, "method", "status", "reason", "interval", "notes"), names(ran))]
}

plot.mh_result <- function(x, effect = c("mixture", "single"), ...) {
  if (missing(effect)) {
    effect <- if (length(unique(x$method)) > 1 && "mixture" %in% x$effect) "mixture" else effect
  }
  rows <- x[x$effect %in% match.arg(effect, several.ok = TRUE), ]
  if (!nrow(rows)) stop("This result has no ", effect[1], " effects.")
  when <- if (!is.null(rows$time)) paste("at time", rows$time)
  title <- trimws(paste(rows$outcome, rows$category, when))
  panels <- if (length(title)) split(rows, factor(title, unique(title))) else list(rows)
  before <- graphics::par(c("mfrow", "mai"))
  if (length(panels) == 1) before <- before["mai"] else graphics::par(mfrow = c(length(panels), 1))
  on.exit(graphics::par(before))
  for (k in seq_along(panels)) forest(panels[[k]], names(panels)[k], ...)
  invisible(x)
}

forest <- function(rows, title, ...) {
  labels <- marked_methods(rows)
  if (any(rows$effect == "single")) {
    labels <- paste0(ifelse(rows$effect == "single", rows$exposure, "mixture"), ", ", labels)
  }
  is_ratio <- endsWith(rows$scale[1], "ratio")
  null <- if (is_ratio) 1 else 0
  values <- c(null, rows$estimate, rows$lower, rows$upper)
  at <- rev(seq_along(labels))
  graphics::par(mai = c(0.9, max(graphics::strwidth(labels, "inches")) + 0.4, 0.4, 0.2))
  do.call(graphics::plot, utils::modifyList(list(
    x = rows$estimate, y = at, pch = 19, yaxt = "n", ylab = "", main = title,
    xlab = paste0(chartr("_", " ", rows$scale[1]), " (95% interval)"),
    xlim = range(values[!is_ratio | values > 0], finite = TRUE), ylim = c(0.5, length(at) + 0.5),
    log = if (is_ratio) "x" else ""
  ), list(...)))
  graphics::abline(v = null, lty = 2, col = "grey50")
  if (!is.null(rows$lower)) graphics::segments(rows$lower, at, rows$upper, at)
  graphics::axis(2, at, labels, las = 1)
}
