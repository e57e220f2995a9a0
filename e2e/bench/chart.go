package main

import (
	"fmt"
	"html"
	"strings"
)

const (
	chartWidth = 720
	barStart   = 160
	barLength  = 440
	rowHeight  = 20
)

// svg draws the workloads in which a peer took part, each on a scale of its own.
func (r report) svg() string {
	var body strings.Builder
	y := 28
	fmt.Fprintf(&body, `<text x="16" y="%d" font-size="16" font-weight="bold">Events a second</text>`+"\n", y)
	for _, s := range r.sections {
		if s.fastest(isPeer) > 0 {
			y = s.draw(&body, y+rowHeight*3/2)
		}
	}
	return fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" viewBox="0 0 %[1]d %[2]d" font-family="sans-serif" font-size="12" fill="#1f2328">
<rect width="100%%" height="100%%" fill="#fff"/>
%s</svg>
`, chartWidth, y+rowHeight, &body)
}

// draw starts at a baseline and returns its last one.
func (s section) draw(svg *strings.Builder, y int) int {
	fmt.Fprintf(svg, `<text x="16" y="%d" font-weight="bold">%s</text>`+"\n", y, html.EscapeString(s.title))
	longest := s.fastest(func(contender) bool { return true })
	for _, got := range s.results {
		label, colour := whole(got.rate), "#8c959f"
		switch {
		case got.rate == 0:
			continue
		case isCeiling(got.contender):
			colour = "#d8dee4"
		case !got.contender.peer:
			label += ratio(" (%.1f×)", got.rate, s.fastest(isPeer))
			colour = "#0969da"
		}
		y += rowHeight
		length := int(barLength * got.rate / longest)
		fmt.Fprintf(svg, `<text x="%d" y="%d" text-anchor="end">%s</text>`, barStart-8, y, got.contender.name)
		fmt.Fprintf(svg, `<rect x="%d" y="%d" width="%d" height="15" fill="%s"/>`, barStart, y-12, length, colour)
		fmt.Fprintf(svg, `<text x="%d" y="%d">%s</text>`+"\n", barStart+length+6, y, label)
	}
	return y
}
