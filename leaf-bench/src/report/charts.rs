use plotters::{
    coord::{Shift, ranged1d::ValueFormatter, types::RangedCoordf64},
    prelude::*,
};

use super::data::{Data, Measured};
use crate::{
    Scenario,
    figures::{count, time},
    scenarios::tail,
};

const SIZE: (u32, u32) = (640, 360);
const FONT: &str = "sans-serif";
/// The added delay that the latency charts show: a store in the next building.
const DELAY_MS: u64 = 2;
/// The bounds of the latency axis, in seconds. The top leaves room for the legend.
const LATENCIES: std::ops::Range<f64> = 1e-8..10.0;
/// Okabe and Ito's colours, which colour-blind readers can tell apart, and a grey.
const COLOURS: [RGBColor; 4] =
    [RGBColor(213, 94, 0), RGBColor(0, 114, 178), RGBColor(0, 158, 115), RGBColor(150, 150, 150)];

type Area<'a> = DrawingArea<SVGBackend<'a>, Shift>;
type Plot<'a, 'b, Y> = ChartContext<'a, SVGBackend<'b>, Cartesian2d<RangedCoordf64, Y>>;
type Line<'a> = (&'a str, Vec<(f64, f64)>);

pub(super) struct Chart {
    #[cfg_attr(not(feature = "cli"), expect(dead_code))]
    pub name: String,
    pub scenario: Scenario,
    pub svg: String,
}

pub(super) fn all(data: &Data) -> Vec<Chart> {
    let mut charts: Vec<Chart> = Vec::new();
    let mut add = |name: String, scenario, draw: &dyn Fn(&Area) -> anyhow::Result<()>| {
        let mut svg = String::new();
        let area = SVGBackend::with_string(&mut svg, SIZE).into_drawing_area();
        // Drawing into a string meets no I/O, and the tables hold the same figures.
        let is_drawn = area.fill(&WHITE).is_ok() && draw(&area).is_ok() && area.present().is_ok();
        drop(area);
        if is_drawn {
            charts.push(Chart { name, scenario, svg });
        }
    };
    if data.stores.iter().any(|store| !store.reservations.is_empty()) {
        add("one-key".into(), Scenario::Reservations, &|area| throughput(area, data, true));
        add("many-keys".into(), Scenario::Reservations, &|area| throughput(area, data, false));
    }
    for store in data.stores.iter().filter(|store| !store.tail.is_empty()) {
        let name = store.name.replace(|c: char| !c.is_ascii_alphanumeric(), "-");
        add(format!("{name}-percentiles"), Scenario::Tail, &|area| percentiles(area, store));
        add(format!("{name}-timeline"), Scenario::Tail, &|area| timeline(area, store));
    }
    charts
}

fn frame<'a, 'b>(area: &'a Area<'b>, title: &str) -> ChartBuilder<'a, 'a, SVGBackend<'b>> {
    let mut builder = ChartBuilder::on(area);
    builder.caption(title, (FONT, 19)).margin(12).margin_right(28);
    builder.x_label_area_size(28).y_label_area_size(56);
    builder
}

/// Draws the axes and the grid.
fn axes<Y: Ranged<ValueType = f64> + ValueFormatter<f64>>(
    plot: &mut Plot<Y>,
    (x_labels, x_label): (usize, &dyn Fn(&f64) -> String),
    y_label: fn(f64) -> String,
) -> anyhow::Result<()> {
    plot.configure_mesh()
        .disable_x_mesh()
        .max_light_lines(0)
        .bold_line_style(BLACK.mix(0.1))
        .label_style((FONT, 15))
        .x_labels(x_labels)
        .x_label_formatter(x_label)
        .y_label_formatter(&|y| y_label(*y))
        .draw()?;
    Ok(())
}

fn swatch(colour: RGBColor) -> impl Fn((i32, i32)) -> Rectangle<(i32, i32)> {
    move |(x, y)| Rectangle::new([(x, y - 5), (x + 14, y + 5)], colour.filled())
}

fn legend<'a, Y: Ranged>(plot: &mut Plot<'a, 'a, Y>) -> anyhow::Result<()> {
    let mut legend = plot.configure_series_labels();
    legend.position(SeriesLabelPosition::UpperLeft).legend_area_size(22).label_font((FONT, 15));
    Ok(legend.background_style(WHITE.mix(0.85)).draw()?)
}

fn throughput(area: &Area, data: &Data, one_key: bool) -> anyhow::Result<()> {
    let rates = |store: &Measured| -> Vec<(usize, f64)> {
        let rows = store.reservations.iter().filter(|row| (row.keys == 1) == one_key);
        rows.filter_map(|row| Some((row.clients, row.per_second?.median))).collect()
    };
    let rates: Vec<Vec<(usize, f64)>> = data.stores.iter().map(rates).collect();
    let highest = rates.iter().flatten().map(|(_, rate)| *rate).fold(1.0, f64::max);
    let title = format!("Reservations a second, {}", if one_key { "one key" } else { "many keys" });
    let stores = -0.5..rates.len() as f64 - 0.5;
    let mut plot = frame(area, &title).build_cartesian_2d(stores, 0.0..highest * 1.3)?;
    let name = |x: &f64| match data.stores.get(*x as usize) {
        Some(store) if x.fract() == 0.0 => store.name.clone(),
        _ => String::new(),
    };
    axes(&mut plot, (rates.len() + 1, &name), count)?;
    let width = 0.8 / rates[0].len() as f64;
    for ((bar, (clients, _)), colour) in rates[0].iter().enumerate().zip(COLOURS.iter().cycle()) {
        let bars = rates.iter().enumerate().map(|(store, rates)| {
            let left = store as f64 - 0.4 + bar as f64 * width;
            Rectangle::new([(left, 0.0), (left + width * 0.9, rates[bar].1)], colour.filled())
        });
        let label = format!("{clients} client{}", if *clients == 1 { "" } else { "s" });
        plot.draw_series(bars)?.label(label).legend(swatch(*colour));
    }
    legend(&mut plot)
}

fn lanes(store: &Measured) -> impl Iterator<Item = &tail::Row> {
    store.tail.iter().filter(|row| row.added_delay_ms == DELAY_MS)
}

/// The x axis counts nines, so that 3 is p99.9.
fn percentiles(area: &Area, store: &Measured) -> anyhow::Result<()> {
    let percentile = |nines: f64| 100.0 - 100.0 / 10f64.powf(nines);
    let curve = |row: &tail::Row| {
        let nines = (0..=80).map(|twentieths| f64::from(twentieths) / 20.0);
        nines.map(|x| (x, row.latencies.seconds_at(percentile(x)))).collect()
    };
    let title = format!("{} +{DELAY_MS} ms: latency by percentile", store.name);
    let label = |x: &f64| format!("p{:.*}", (*x as usize).saturating_sub(2), percentile(*x));
    latency_chart(
        area,
        &title,
        &label,
        lanes(store).map(|row| (&*row.policy, curve(row))).collect(),
    )
}

fn timeline(area: &Area, store: &Measured) -> anyhow::Result<()> {
    let title = format!("{} +{DELAY_MS} ms: worst latency over time", store.name);
    let lines = lanes(store).map(|row| (&*row.policy, row.timeline.clone()));
    latency_chart(area, &title, &|x| format!("{x:.1} s"), lines.collect())
}

fn latency_chart(
    area: &Area,
    title: &str,
    x_label: &dyn Fn(&f64) -> String,
    lines: Vec<Line>,
) -> anyhow::Result<()> {
    let end = lines.iter().filter_map(|(_, points)| Some(points.last()?.0)).fold(1.0, f64::max);
    let mut plot = frame(area, title).build_cartesian_2d(0.0..end, LATENCIES.log_scale())?;
    axes(&mut plot, (5, x_label), time)?;
    for ((name, points), colour) in lines.into_iter().zip(COLOURS) {
        let width: u32 = if name == tail::NOISE_FLOOR { 1 } else { 2 };
        let points = points.into_iter().map(|(x, y)| (x, y.clamp(LATENCIES.start, LATENCIES.end)));
        let line = LineSeries::new(points, colour.stroke_width(width));
        plot.draw_series(line)?.label(name).legend(swatch(colour));
    }
    legend(&mut plot)
}
