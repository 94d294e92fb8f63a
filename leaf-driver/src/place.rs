//! Knowing other allocators' counters, so that no second one starts beside them by accident.

use leaf_core::{
    Error, Result,
    backend::{Config, Layout, Neighbour},
};

const WELL_KNOWN_NAMES: [&str; 5] = ["leaf_alloc", "leaf_segment", "guid", "tiny_id_info", "cosid"];
const HIBERNATE: &str = "its optimizers issue IDs on either side of the number that they read; stop \
                         it, and create a key above every ID in use";

/// The maker, the layout, and the columns that give it away, with the key and the counter first.
const SHAPES: [(&str, &str, &[&str]); 6] = [
    ("tinyid", "tinyid", &["biz_type", "max_id", "delta"]),
    ("Meituan Leaf", "leaf_alloc", &["biz_tag", "max_id", "step"]),
    ("Leaf", "leaf_alloc", &["_id", "max_id"]),
    ("guid", "guid", &["idtype", "nextid"]),
    ("CosId", "cosid", &["name", "last_max_id"]),
    ("CosId", "cosid", &["_id", "lastMaxId"]),
];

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
    if ["next_val", "sequence_next_hi_value"].iter().any(has) {
        return Some(Neighbour::unshareable(table, "Hibernate", HIBERNATE));
    }
    let is_one_row = ["max_id", "step"].iter().all(has)
        && (columns.len() <= 3 || last_part(table).eq_ignore_ascii_case("leaf_segment"));
    let keyed = SHAPES
        .iter()
        .find(|(.., marks)| marks.iter().all(has))
        .map(|(maker, layout, _)| (*maker, *layout));
    let (maker, layout) = keyed.or(is_one_row.then_some(("leaf_segment", "leaf_segment")))?;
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
    let version =
        if layout != "tinyid" && has(&"version") { "&leaf_version_column=version" } else { "" };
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
    let (url, table) = (config.url(), config.table());
    let how_to_use = |found: &Neighbour| match found.parameters() {
        Some(parameters) => format!("{found}, which {parameters} attaches to"),
        None => found.to_string(),
    };
    if let Some(found) = nearby.iter().find(|found| found.name() == table) {
        let (layout, found) = (config.layout().name(), how_to_use(found));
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
