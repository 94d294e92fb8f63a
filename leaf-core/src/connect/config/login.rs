//! Logging in with the password that is valid now.

use super::Config;
use crate::{
    Error, ErrorKind, Result,
    connect::{
        StoreUrl,
        password::{FILE_OPTION, Passwords, Provider, Source},
        raw_options::RawOptions,
    },
};

impl Config {
    pub(in crate::connect) fn with_provider(self, provider: Provider) -> Self {
        Self { passwords: Some(Passwords::new(Source::Provider(provider)).into()), ..self }
    }

    /// Makes a new connection with the password that is valid now. `connect` is given this config
    /// with that password in its URL, and runs once more if it is `Denied` and the password has
    /// changed meanwhile.
    ///
    /// A backend that connects through this lists `leaf_password_file` among its options. It
    /// then takes a [provider](crate::backend::StoreBuilder::password_provider) too.
    ///
    /// ```
    /// # use leaf_core::backend::Config;
    /// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// # let folder = tempfile::tempdir()?;
    /// # let path = folder.path().join("password");
    /// std::fs::write(&path, "tuesday\n")?;
    /// let url = format!("etcd://app@db?leaf_password_file={}", path.display());
    /// let config = Config::from_url(&url, &["leaf_password_file"])?;
    /// let password = config.log_in(|config| async move { Ok(config.url().password()) }).await?;
    /// assert_eq!(password.as_deref(), Some("tuesday"));
    /// # Ok(()) }
    /// ```
    ///
    /// # Errors
    /// That of `connect`, or the failure to get a password.
    pub async fn log_in<T, F>(&self, connect: impl Fn(Self) -> F) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        let Some(passwords) = &self.passwords else { return connect(self.clone()).await };
        let with =
            |password: &str| Self { url: self.url.clone().with_password(password), ..self.clone() };
        let first = passwords.ask().await?;
        let denial = match connect(with(&first)).await {
            Err(error) if error.kind() == ErrorKind::Denied => error,
            result => return result,
        };
        // Trying a wrong one twice would lock an account twice as fast.
        let second = passwords.ask().await?;
        if second == first { Err(denial) } else { connect(with(&second)).await }
    }
}

pub(super) fn password_file(url: &StoreUrl, options: &RawOptions) -> Result<Option<Source>> {
    let Some(path) = options.text(FILE_OPTION) else { return Ok(None) };
    let is_password = |name: &str| ["password", "passwd", "pwd"].contains(&&*name.to_lowercase());
    if url.password().is_some_and(|password| !password.is_empty())
        || url.parameter_names().any(is_password)
    {
        return Err(Error::invalid(format!("give a password or {FILE_OPTION}, and not both")));
    }
    // Absolute, since a daemon changes its directory.
    let path = std::path::absolute(path);
    let path = path.map_err(|_| Error::invalid(format!("{FILE_OPTION} must name a file")))?;
    Ok(Some(Source::File(path)))
}
