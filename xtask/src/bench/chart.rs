//! The run times and compile times as bars, beside stock Cranelift's.

use super::measure::{COMPILE, Figure, Measured, RUN};
use super::workload::Variant;
use anyhow::Result;
use cranelift_sroa_filetests::replace_file;
use plotters::coord::Shift;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};
use std::path::Path;

type Area<'a> = DrawingArea<SVGBackend<'a>, Shift>;

// In pixels.
const WIDTH: i32 = 860;
const NAMES_WIDTH: i32 = 130;
const LEGEND_HEIGHT: i32 = 36;
const LEGEND_ENTRY_WIDTH: i32 = 150;
const TITLE_HEIGHT: i32 = 30;
const BAR_HEIGHT: i32 = 14;
const GROUP_GAP: i32 = 10;
const VALUE_WIDTH: i32 = 50;

const INK: RGBColor = RGBColor(0x24, 0x29, 0x2f);

fn colour(variant: Variant) -> RGBColor {
    match variant {
        Variant::Stock => RGBColor(0xc4, 0xc9, 0xcf),
        Variant::Sroa => RGBColor(0x00, 0x72, 0xb2),
        Variant::Inline => RGBColor(0x00, 0x9e, 0x73),
        Variant::Variables => RGBColor(0xe6, 0x9f, 0x00),
    }
}

pub fn draw(results: &[Measured], path: &Path) -> Result<()> {
    let variants: Vec<_> = results[0].variants.keys().copied().collect();
    let group_height = variants.len() as i32 * BAR_HEIGHT + GROUP_GAP;
    let height = LEGEND_HEIGHT + TITLE_HEIGHT + results.len() as i32 * group_height;
    let mut panels = vec![
        ("Run time (lower is better)", RUN),
        ("Compile time, with the pass", COMPILE),
    ];
    panels.retain(|(_, figure)| {
        let mut stocks = results.iter().map(|it| &it.variants[&Variant::Stock]);
        stocks.any(|stock| figure(stock).is_some())
    });

    let mut svg = String::new();
    {
        let size = (WIDTH as u32, height as u32);
        let root = SVGBackend::with_string(&mut svg, size).into_drawing_area();
        root.fill(&WHITE)?;
        let (legend, body) = root.split_vertically(LEGEND_HEIGHT);
        draw_legend(&legend, &variants)?;

        let (names, plots) = body.split_horizontally(NAMES_WIDTH);
        for (row, result) in (0..).zip(results) {
            let middle = TITLE_HEIGHT + row * group_height + (group_height - GROUP_GAP) / 2;
            let style = text(16, HPos::Right);
            names.draw_text(&result.name, &style, (NAMES_WIDTH - 10, middle))?;
        }
        let areas = plots.split_evenly((1, panels.len().max(1)));
        for (area, (title, figure)) in areas.iter().zip(panels) {
            area.draw_text(title, &text(17, HPos::Left), (0, TITLE_HEIGHT / 2 - 2))?;
            draw_bars(area, results, figure, group_height)?;
        }
        root.present()?;
    }
    replace_file(path, svg.as_bytes())
}

fn text(size: i32, alignment: HPos) -> TextStyle<'static> {
    let style = ("sans-serif", size).into_font().color(&INK);
    style.pos(Pos::new(alignment, VPos::Center))
}

fn draw_legend(area: &Area, variants: &[Variant]) -> Result<()> {
    let top = (LEGEND_HEIGHT - BAR_HEIGHT) / 2;
    for (column, &variant) in (0..).zip(variants) {
        let left = NAMES_WIDTH + column * LEGEND_ENTRY_WIDTH;
        draw_bar(area, variant, (left, top), BAR_HEIGHT, variant.name())?;
    }
    Ok(())
}

fn draw_bars(area: &Area, results: &[Measured], figure: Figure, group_height: i32) -> Result<()> {
    let mut bars = Vec::new();
    for (row, result) in (0..).zip(results) {
        for (position, &variant) in (0..).zip(result.variants.keys()) {
            let top = TITLE_HEIGHT + row * group_height + position * BAR_HEIGHT;
            let ratio = result.ratio((variant, figure), (Variant::Stock, figure));
            bars.extend(ratio.map(|ratio| (variant, top, ratio)));
        }
    }
    let longest = bars.iter().map(|bar| bar.2).fold(1.0, f64::max);
    let scale = f64::from(area.dim_in_pixel().0 as i32 - VALUE_WIDTH) / longest;
    for (variant, top, ratio) in bars {
        let length = (ratio * scale).round() as i32;
        draw_bar(area, variant, (0, top), length, &format!("{ratio:.2}"))?;
    }
    Ok(())
}

fn draw_bar(
    area: &Area,
    variant: Variant,
    (left, top): (i32, i32),
    length: i32,
    label: &str,
) -> Result<()> {
    let corners = [(left, top), (left + length, top + BAR_HEIGHT - 1)];
    area.draw(&Rectangle::new(corners, colour(variant).filled()))?;
    let after = (left + length + 5, top + BAR_HEIGHT / 2);
    Ok(area.draw_text(label, &text(14, HPos::Left), after)?)
}
