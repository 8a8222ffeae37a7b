package main

import (
	"image/color"
	"os"
	"slices"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
	"gonum.org/v1/plot/vg/vgimg"
)

// chart is a grid of bar charts, one for each unit and set-up of a group.
type chart struct {
	group, file string
	units       []string
}

var (
	charts = []chart{
		{"Fleet", "fleet.png", []string{rate}},
		{"Load", "load.png", []string{rate}},
		{"Contended", "contended.png", []string{rate, p99}},
	}
	axes = map[string]string{rate: "locks per second (more is better)", p99: "p99 wait in ms (less is better)"}
)

func (c chart) draw(rows []row, path string) error {
	plot.DefaultFont.Variant, plotter.DefaultFont.Variant = "Sans", "Sans"
	setups := distinct(rows, setupOf)
	columns := len(setups)
	if columns%2 == 0 {
		columns = 2
	}
	var plots []*plot.Plot
	for _, unit := range c.units {
		for _, setup := range setups {
			p, err := bars(slices.DeleteFunc(where(rows, setupOf, setup), row.floor), unit)
			if err != nil {
				return err
			}
			plots = append(plots, p)
		}
	}
	grid := slices.Collect(slices.Chunk(plots, columns))
	image := vgimg.NewWith(vgimg.UseWH(12*vg.Inch, vg.Length(len(grid))*2.6*vg.Inch), vgimg.UseDPI(110))
	const pad = 12
	tiles := draw.Tiles{
		Rows: len(grid), Cols: columns,
		PadX: pad, PadY: pad, PadTop: pad, PadBottom: pad, PadLeft: pad, PadRight: pad,
	}
	for i, canvases := range plot.Align(grid, tiles, draw.New(image)) {
		for j, canvas := range canvases {
			grid[i][j].Draw(canvas)
		}
	}
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = vgimg.PngCanvas{Canvas: image}.WriteTo(file)
	return err
}

func bars(rows []row, unit string) (*plot.Plot, error) {
	slices.Reverse(rows)
	p := plot.New()
	p.Title.Text, p.X.Label.Text = spaced(rows[0].setup), axes[unit]
	var values plotter.XYLabels
	for i, r := range rows {
		bar, err := plotter.NewBarChart(plotter.Values{r.metrics[unit]}, 13)
		if err != nil {
			return nil, err
		}
		bar.Horizontal, bar.XMin, bar.LineStyle.Width, bar.Color = true, float64(i), 0, color.Gray{Y: 170}
		if r.ours() {
			bar.Color = color.RGBA{R: 20, G: 100, B: 200, A: 255}
		}
		p.Add(bar)
		values.XYs = append(values.XYs, plotter.XY{X: r.metrics[unit], Y: float64(i)})
		values.Labels = append(values.Labels, number(r.metrics[unit]))
	}
	labels, err := plotter.NewLabels(values)
	if err != nil {
		return nil, err
	}
	labels.Offset = vg.Point{X: 4, Y: -3}
	p.Add(labels)
	p.NominalY(distinct(rows, subjectOf)...)
	p.X.Max *= 1.15
	p.X.Tick.Marker, p.Title.Padding = plot.ConstantTicks{{Label: "0"}}, 6 // each bar shows its value
	return p, nil
}
