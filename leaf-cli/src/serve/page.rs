//! The status page. It still shows this instance's keys while the store is away.

use std::time::Duration;

use axum::{
    extract::{Query, State, rejection::QueryRejection},
    http::header::CONTENT_SECURITY_POLICY,
    response::{Html, IntoResponse},
};
use leaf_any::{
    Key, Stats,
    backend::{Audit, Counter, Safety},
};
use maud::{DOCTYPE, Markup, PreEscaped, html};

use super::{
    app::Shared,
    keys::{Paging, read_page},
    problem::Problem,
};

const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; img-src data:";

struct Row<'a> {
    key: &'a Key,
    counter: Option<&'a Counter>,
    stats: Option<&'a Stats>,
}

pub async fn status(
    State(app): Shared,
    paging: Result<Query<Paging>, QueryRejection>,
) -> Result<impl IntoResponse, Problem> {
    let request = paging?.request()?;
    let audit = app.for_operator(|allocator| async move { allocator.store().audit().await });
    let (page, audit) = tokio::join!(read_page(&app, request.clone()), audit);
    let open = app.allocator.stats();
    let stats = |key| open.get(open.binary_search_by_key(&key, Stats::key).ok()?);
    let mut rows: Vec<Row> = Vec::new();
    let counters = page.as_ref().map(|page| page.counters()).unwrap_or_default();
    rows.extend(counters.iter().map(|c| Row {
        key: c.key(),
        counter: Some(c),
        stats: stats(c.key()),
    }));
    // With the whole store in view or none of it, an open key that is not listed matters most.
    if page.as_ref().map_or(true, |page| page.cursor().or(request.cursor()).is_none()) {
        let unlisted = open.iter().filter(|open| counters.iter().all(|c| c.key() != open.key()));
        let row = |open| Row { key: Stats::key(open), counter: None, stats: Some(open) };
        rows.extend(unlisted.take(request.limit()).map(row));
    }
    let markup = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                link rel="icon" href="data:,";
                title { "Leaf status" }
                style { (PreEscaped(include_str!("page.css"))) }
            }
            body {
                h1 { "Leaf " small { (env!("CARGO_PKG_VERSION")) ", " (open.len()) " open" } }
                h2 { "Keys" }
                @if let Err(error) = &page { p.bad { "The store cannot be read: " (error) } }
                @for (_, why) in page.iter().flat_map(|page| page.unreadable()) { p.bad { (why) } }
                @if !rows.is_empty() {
                    div.scroll { (table(&rows)) }
                } @else if page.as_ref().is_ok_and(|page| page.cursor().is_some()) {
                    p { "The store is still looking for its keys." }
                } @else if page.as_ref().is_ok_and(|page| page.unreadable().is_empty()) {
                    p { "None yet. Add one with " code { "leaf create KEY" } "." }
                }
                @if let Some(cursor) = page.as_ref().ok().and_then(|page| page.cursor()) {
                    form {
                        input type="hidden" name="limit" value=(request.limit());
                        button name="cursor" value=(cursor) { "Next page" }
                    }
                }
                @if let Some(healed) = app.metrics.healed() { (healings(healed)) }
                h2 { "Audit" }
                @match &audit {
                    Ok(audit) => (findings(audit)),
                    Err(error) => p.bad { (error) },
                }
            }
        }
    };
    Ok(([(CONTENT_SECURITY_POLICY, POLICY)], Html(markup.into_string())))
}

fn table(rows: &[Row]) -> Markup {
    html! {
        table {
            tr {
                th { "Key" } th.number { "Next free ID" } th { "Current segment" }
                th { "Next segment" } th.number { "Headroom" } th { "Last error" }
            }
            @for Row { key, counter, stats } in rows {
                tr {
                    td { bdi { (key) } small { (counter.and_then(Counter::description).unwrap_or("")) } }
                    td.number { @match counter {
                            Some(counter) if counter.is_retired() => "retired",
                            Some(counter) => (counter.next_id()),
                            None => "?",
                        }
                     }
                    @match stats {
                        Some(stats) => (buffer_cells(stats)),
                        None => td.quiet colspan="4" { "not open in this instance" },
                    }
                }
            }
        }
    }
}

fn buffer_cells(stats: &Stats) -> Markup {
    let (segment, next) = (stats.segment(), stats.prefetched());
    let (size, left) = (segment.end.abs_diff(segment.start), stats.buffered() - next);
    html! {
        td { progress value=(left) max=(size.max(1)) {} small { (left) " of " (size) " left" } }
        td {
            progress value=(next) max=(next.max(1)) {}
            small { @if next > 0 { (next) " ready" } @else { "not reserved yet" } }
        }
        td.number { (stats.headroom().map_or("idle".to_owned(), roughly)) }
        td {
            @if stats.is_stopped() { strong.bad { "Stopped: " } }
            @if let Some(error) = stats.last_error() { (error) } @else { span.quiet { "none" } }
        }
    }
}

fn healings(healed: [(&str, u64); 2]) -> Markup {
    html! {
        h2 { "Witness" }
        @for (store, count) in healed {
            @if count == 0 {
                p { "This instance has never found the " (store) " behind." }
            } @else {
                p.warn {
                    "This instance found the " (store) " behind " (count) " time(s), and healed it. "
                    code { "leaf sync" } " heals the keys that are idle."
                }
            }
        }
    }
}

fn findings(audit: &Audit) -> Markup {
    html! {
        p { (audit.server()) }
        table {
            @for finding in audit.findings() {
                @let class = match finding.safety() {
                    Safety::Safe => "good",
                    Safety::AtRisk => "warn",
                    _ => "bad",
                };
                tr { th class=(class) { (finding.safety()) } td { (finding) } }
            }
        }
    }
}

fn roughly(time: Duration) -> String {
    match time.as_secs() {
        seconds @ ..120 => format!("{seconds} s"),
        seconds @ ..7200 => format!("{} min", seconds / 60),
        seconds @ ..172_800 => format!("{} h", seconds / 3600),
        seconds => format!("{} days", seconds / 86_400),
    }
}
