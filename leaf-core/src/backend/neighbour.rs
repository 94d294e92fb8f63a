use std::fmt;

/// Counters that a store can see in its database, whoever made them.
///
/// ```
/// # use leaf_core::backend::Neighbour;
/// let table = Neighbour::shareable("cosid", "CosId", "leaf_layout=cosid");
/// assert_eq!((table.name(), table.parameters()), ("cosid", Some("leaf_layout=cosid")));
/// let other = Neighbour::unshareable("hibernate_sequences", "Hibernate", "it issues below its number");
/// assert_eq!(other.to_string(), "hibernate_sequences (Hibernate) cannot be shared: it issues below its number");
/// ```
#[derive(Clone, Debug, Eq, PartialEq)]
pub struct Neighbour {
    name: String,
    maker: String,
    /// The URL parameters that attach to it, or why none do.
    access: Result<String, String>,
}

impl Neighbour {
    /// One that a URL with these parameters attaches to. `maker` is the allocator that made it.
    pub fn shareable(name: impl Into<String>, maker: &str, parameters: impl Into<String>) -> Self {
        Self { name: name.into(), maker: maker.to_owned(), access: Ok(parameters.into()) }
    }

    /// One that would repeat IDs if it were shared.
    pub fn unshareable(name: impl Into<String>, maker: &str, reason: impl Into<String>) -> Self {
        Self { name: name.into(), maker: maker.to_owned(), access: Err(reason.into()) }
    }

    /// The table, collection or prefix.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The URL parameters that attach to it, if it can be shared.
    pub fn parameters(&self) -> Option<&str> {
        self.access.as_deref().ok()
    }
}

impl fmt::Display for Neighbour {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({})", self.name, self.maker)?;
        self.access.as_ref().err().map_or(Ok(()), |why| write!(f, " cannot be shared: {why}"))
    }
}
