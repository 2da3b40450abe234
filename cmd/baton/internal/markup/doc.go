// Package markup sets Markdown and code as rows for a terminal, while they stream in.
//
// The rows hold only characters of the source, a few marks, and styles. Entities
// are not decoded and links are not made clickable, so text that is free of control
// characters cannot come to act on the terminal.
//
// goldmark parses, and chroma's lexers find the tokens of code. Ready-made renderers
// redraw a whole document, and load chroma's styles in every process that links them.
package markup
