use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::{
    charts,
    contents::{advice, all_tables},
    data::Data,
    tables,
};

pub(super) fn page(data: &Data) -> Markup {
    let charts = charts::all(data);
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { "Leaf benchmark" }
                style { (PreEscaped(include_str!("page.css"))) }
            }
            body {
                h1 { "Leaf benchmark" }
                p { (tables::preamble(data)) }
                @for sentence in advice(data) { p { (sentence) } }
                @for table in all_tables(data) {
                    h2 { (table.title) }
                    p { (table.method) }
                    div.charts {
                        // The plotting library escapes the text that it draws.
                        @for chart in charts.iter().filter(|chart| Some(chart.scenario) == table.scenario) {
                            (PreEscaped(&chart.svg))
                        }
                    }
                    div.scroll {
                        table {
                            tr { @for title in table.header { th { (title) } } }
                            @for row in &table.rows { tr { @for cell in row { td { (cell) } } } }
                        }
                    }
                }
            }
        }
    }
}
