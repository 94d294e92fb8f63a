//! Knowing other allocators' counters, so that no second one starts beside them by accident.

use leaf_core::{
    Error, Result,
    backend::{Config, Layout, Neighbour},
};

use crate::layouts::{KNOWN_LAYOUTS, KnownLayout, LayoutColumns};

const WELL_KNOWN_NAMES: [&str; 5] = ["leaf_alloc", "leaf_segment", "guid", "tiny_id_info", "cosid"];
const HIBERNATE: &str = "its optimizers issue IDs on either side of the number that they read; stop \
                         it, and create a key above every ID in use";

const HIBERNATE_COUNTERS: [&str; 2] = ["next_val", "sequence_next_hi_value"];

/// The names that the allocators which [`recognise_table`] knows give their counters, so that a
/// catalog can be searched for them. A name may come twice.
///
/// ```
/// assert!(leaf_driver::counter_columns().any(|name| name == "max_id"));
/// ```
pub fn counter_columns() -> impl Iterator<Item = &'static str> {
    KNOWN_LAYOUTS.iter().map(|known| known.columns.counter).chain(HIBERNATE_COUNTERS)
}

/// Tells whose counters a table or collection holds, by the names of its columns or fields.
/// `layouts` are those that the backend has.
///
/// ```
/// let found = leaf_driver::recognise_table("ids", &["name", "last_max_id"], &["cosid"]).unwrap();
/// assert_eq!(found.parameters(), Some("leaf_layout=cosid&leaf_table=ids"));
/// assert!(leaf_driver::recognise_table("users", &["name", "email"], &["cosid"]).is_none());
/// ```
pub fn recognise_table(table: &str, columns: &[&str], layouts: &[&str]) -> Option<Neighbour> {
    let has = |column: &&str| columns.contains(column);
    if HIBERNATE_COUNTERS.iter().any(has) {
        return Some(Neighbour::unshareable(table, "Hibernate", HIBERNATE));
    }
    let may_have_one_row = |known: &KnownLayout| {
        let LayoutColumns { key, counter, step, .. } = known.columns;
        key.is_none()
            && has(&counter)
            && step.iter().all(has)
            && (columns.len() <= 3 || last_part(table).eq_ignore_ascii_case(known.name))
    };
    let known =
        KNOWN_LAYOUTS.iter().find(|known| known.fits(columns) || may_have_one_row(known))?;
    let KnownLayout { maker, name: layout, .. } = *known;
    if !layouts.contains(&layout) {
        return Some(Neighbour::unshareable(
            table,
            maker,
            format!("this backend has no {layout} layout"),
        ));
    }
    if !table.chars().all(|c| c.is_ascii_alphanumeric() || "_-.".contains(c)) {
        return Some(Neighbour::unshareable(table, maker, "leaf_table cannot spell its name"));
    }
    let version = if known.columns.version.is_none() && has(&"version") {
        "&leaf_version_column=version"
    } else {
        ""
    };
    Some(Neighbour::shareable(
        table,
        maker,
        format!("leaf_layout={layout}&leaf_table={table}{version}"),
    ))
}

/// Refuses to start new counters where one of the `nearby` tables was probably meant. Call it before
/// a store makes its first counter.
///
/// It refuses if the store's own table is among them, since that then has another shape. Unless
/// the URL says where it wants to be, it also refuses one with the same name in another case or
/// schema, and one with the name that another allocator uses.
///
/// ```
/// # use leaf_core::backend::{Config, Neighbour};
/// let nearby = [Neighbour::shareable("LEAF_ALLOC", "Meituan Leaf", "leaf_table=LEAF_ALLOC")];
/// let check = |url| leaf_driver::refuse_near_misses(&Config::from_url(url, &[])?, &nearby);
/// assert!(check("mysql://db/shop").is_err());
/// check("mysql://db/shop?leaf_table=leaf_alloc")?;
/// # Ok::<(), leaf_core::Error>(())
/// ```
///
/// # Errors
/// `InvalidInput`, which names what was found and how to use it.
pub fn refuse_near_misses(config: &Config, nearby: &[Neighbour]) -> Result<()> {
    let url = config.url();
    let table = config.table();
    let how_to_use = |found: &Neighbour| match found.parameters() {
        Some(parameters) => format!("{found}, which {parameters} attaches to"),
        None => found.to_string(),
    };
    if let Some(found) = nearby.iter().find(|found| found.name() == table) {
        let layout = config.layout().name();
        let found = how_to_use(found);
        return Err(Error::invalid(format!(
            "{url} is asked for the {layout} layout, but has {found}"
        )));
    }
    let is_given = |option: &str| matches!(config.option::<String>(option), Ok(Some(_)));
    let is_named = is_given("leaf_table");
    let wants_default_layout = is_given("leaf_layout") && *config.layout() == Layout::LeafAlloc;
    let is_near_miss = |found: &&Neighbour| {
        let name = last_part(found.name()).to_ascii_lowercase();
        match (is_named, is_given("leaf_layout")) {
            _ if wants_default_layout => false,
            (true, _) => table != "leaf_alloc" && found.name().eq_ignore_ascii_case(table),
            (false, true) => name == table,
            (false, false) => WELL_KNOWN_NAMES.contains(&&*name),
        }
    };
    let found: Vec<String> = nearby.iter().filter(is_near_miss).take(5).map(how_to_use).collect();
    if found.is_empty() {
        return Ok(());
    }
    let apart = match *config.layout() {
        Layout::LeafAlloc if is_named => "add leaf_layout=leaf_alloc",
        Layout::LeafAlloc => "add leaf_table=leaf_alloc",
        _ => "use another leaf_table",
    };
    Err(Error::invalid(format!(
        "a new counter in {url} could repeat the IDs of what is there: {}; to start apart, {apart}",
        found.join("; ")
    )))
}

fn last_part(name: &str) -> &str {
    name.rsplit('.').next().unwrap_or(name)
}
