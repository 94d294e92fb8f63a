use leaf_core::{
    Error,
    backend::{Config, Layout},
};

/// Whether the user named neither a layout nor a table, and so may have forgotten to.
///
/// ```
/// # use leaf_core::backend::Config;
/// # use leaf_driver::is_default_place;
/// assert!(is_default_place(&Config::from_url("mysql://db/shop", &[])?));
/// assert!(!is_default_place(&Config::from_url("mysql://db/shop?leaf_table=ids", &[])?));
/// # Ok::<(), leaf_core::Error>(())
/// ```
pub fn is_default_place(config: &Config) -> bool {
    ["leaf_layout", "leaf_table"]
        .iter()
        .all(|name| matches!(config.option::<String>(name), Ok(None)))
}

/// The error for making the default table beside one that has the `other` layout.
///
/// ```
/// # use leaf_core::backend::{Config, Layout};
/// let config = Config::from_url("mongodb://db/shop", &[])?;
/// let error = leaf_driver::forgotten_layout(&config, &Layout::Guid);
/// assert!(error.to_string().contains("leaf_layout=guid"));
/// # Ok::<(), leaf_core::Error>(())
/// ```
pub fn forgotten_layout(config: &Config, other: &Layout) -> Error {
    let (url, other) = (config.url(), other.name());
    Error::invalid(format!(
        "{url} has a {other} table, and a new counter beside it would repeat its IDs: add \
         leaf_layout={other} to use it, or leaf_layout=leaf_alloc to start apart"
    ))
}
