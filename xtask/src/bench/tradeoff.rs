//! The README's chart of run time against compile time.

use anyhow::{Context, Result, ensure};
use cranelift_sroa_filetests::replace_file;
use plotters::coord::Shift;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};
use serde::Deserialize;
use std::path::Path;

const PANEL: (u32, u32) = (440, 340);
const INK: RGBColor = RGBColor(0x24, 0x29, 0x2f);
const GRID: RGBColor = RGBColor(0xe4, 0xe7, 0xea);
const OURS: RGBColor = RGBColor(0x00, 0x72, 0xb2);
const OTHERS: RGBColor = RGBColor(0x80, 0x86, 0x8c);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Panel {
    title: String,
    points: Vec<Point>,
}

/// Both times are over stock Cranelift's. With no compile time, it is drawn as a line.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Point {
    name: String,
    compile: Option<f64>,
    run: f64,
    #[serde(default)]
    ours: bool,
}

pub fn draw(figures: &Path, output: &Path) -> Result<()> {
    let name = || figures.display().to_string();
    let text = std::fs::read_to_string(figures).with_context(name)?;
    let panels: Vec<Panel> = serde_json::from_str(&text).with_context(name)?;
    ensure!(!panels.is_empty(), "{}: there is no panel", name());
    let points = panels.iter().flat_map(|panel| &panel.points);
    let right = 1.3 * points.filter_map(|it| it.compile).fold(1.0, f64::max);

    let mut svg = String::new();
    {
        let size = (PANEL.0 * panels.len() as u32, PANEL.1);
        let root = SVGBackend::with_string(&mut svg, size).into_drawing_area();
        root.fill(&WHITE)?;
        for (area, panel) in root.split_evenly((1, panels.len())).iter().zip(&panels) {
            draw_panel(area, panel, right)?;
        }
        root.present()?;
    }
    replace_file(output, svg.as_bytes())
}

fn draw_panel(area: &DrawingArea<SVGBackend, Shift>, panel: &Panel, right: f64) -> Result<()> {
    let font = |size: i32| ("sans-serif", size).into_font().color(&INK);
    let top = 1.1 * panel.points.iter().map(|it| it.run).fold(1.0, f64::max);
    let mut chart = ChartBuilder::on(area)
        .caption(&panel.title, font(19))
        .margin(12)
        .x_label_area_size(42)
        .y_label_area_size(48)
        .build_cartesian_2d(0.0..right, 0.0..top)?;
    (chart.configure_mesh())
        .x_desc("compile time (lower is better)")
        .y_desc("run time (lower is better)")
        .x_labels(6)
        .y_labels(6)
        .label_style(font(15))
        .bold_line_style(GRID)
        .light_line_style(TRANSPARENT)
        .draw()?;
    for point in &panel.points {
        let (plot, colour) = (
            chart.plotting_area(),
            if point.ours { OURS } else { OTHERS },
        );
        let label = |offset, side| {
            let style = font(15).color(&colour).pos(Pos::new(side, VPos::Center));
            Text::new(point.name.clone(), offset, style)
        };
        let Some(compile) = point.compile else {
            plot.draw(&PathElement::new(
                [(0.0, point.run), (right, point.run)],
                colour,
            ))?;
            plot.draw(&(EmptyElement::at((0.0, point.run)) + label((6, 11), HPos::Left)))?;
            continue;
        };
        let label = match point.ours {
            true => label((-9, 0), HPos::Right),
            false => label((9, 0), HPos::Left),
        };
        let dot = Circle::new((0, 0), 5, colour.filled());
        plot.draw(&(EmptyElement::at((compile, point.run)) + dot + label))?;
    }
    Ok(())
}
