use leaf_core::{Error, ErrorKind, Result, backend::Config};
use mongodb::{
    Client, Database,
    error::{ErrorKind as Cause, WriteFailure},
    options::{ClientOptions, ReadConcern, ReadPreference, WriteConcern},
};

const MAX_CONNECTIONS: u32 = 8;

pub(crate) struct Mongo {
    pub config: Config,
    pub database: Database,
}

impl Mongo {
    pub async fn new(config: Config) -> Result<Self> {
        let url = config.url().expose();
        let parse = async { ClientOptions::parse(url).await.map_err(|e| wrap(&config, e)) };
        let mut options = config.within_timeout(parse).await?;
        // Whatever the URL says: with less, a crash or a failover repeats a range.
        let mut durable = WriteConcern::majority();
        (durable.journal, durable.w_timeout) = (Some(true), Some(config.timeout()));
        options.write_concern = Some(durable);
        options.read_concern = Some(ReadConcern::local());
        options.selection_criteria = Some(ReadPreference::Primary.into());
        // Inside the store's timeout, so that the caller hears why no server was found.
        options.server_selection_timeout = Some(config.timeout() * 4 / 5);
        options.connect_timeout.get_or_insert(config.timeout());
        options.max_pool_size.get_or_insert(MAX_CONNECTIONS);
        let client = Client::with_options(options).map_err(|error| wrap(&config, error))?;
        let database = client.default_database().ok_or_else(|| {
            let message = format!("{} names no database: add one after the host", config.url());
            Error::new(ErrorKind::InvalidInput, message)
        })?;
        Ok(Self { config, database })
    }

    /// Runs a call as a task, because the driver's futures must not be dropped with the caller.
    /// Only the timeout drops one, which is the sole way to free a silent connection.
    pub async fn run<T: Send + 'static>(
        &self,
        call: impl Future<Output = mongodb::error::Result<T>> + Send + 'static,
    ) -> Result<T> {
        let task = tokio::spawn(tokio::time::timeout(self.config.timeout(), call));
        let finish = async {
            match task.await {
                Ok(Ok(result)) => result.map_err(|error| wrap(&self.config, error)),
                // The wait around this reports it.
                Ok(Err(_elapsed)) => std::future::pending().await,
                Err(error) => Err(self.config.driver_error(
                    ErrorKind::Unavailable,
                    "the driver stopped",
                    error,
                )),
            }
        };
        self.config.within_timeout(finish).await
    }
}

/// The server's number for an error, as in MongoDB's list of error codes.
pub(crate) fn code(error: &mongodb::error::Error) -> Option<i32> {
    server_error(error).map(|(code, _)| code)
}

fn server_error(error: &mongodb::error::Error) -> Option<(i32, &str)> {
    match &*error.kind {
        Cause::Command(error) => Some((error.code, &error.message)),
        Cause::Write(WriteFailure::WriteError(error)) => Some((error.code, &error.message)),
        Cause::Write(WriteFailure::WriteConcernError(error)) => Some((error.code, &error.message)),
        _ => None,
    }
}

fn wrap(config: &Config, error: mongodb::error::Error) -> Error {
    let kind = match (&*error.kind, code(&error)) {
        (Cause::Authentication { .. }, _) | (_, Some(13 | 18 | 8000)) => ErrorKind::Denied,
        (Cause::InvalidArgument { .. } | Cause::InvalidTlsConfig { .. }, _)
        | (Cause::IncompatibleServer { .. }, _)
        | (_, Some(2 | 61 | 73 | 85 | 86 | 121)) => ErrorKind::InvalidInput,
        (_, Some(14 | 11000)) => ErrorKind::InvalidData,
        _ => ErrorKind::Unavailable,
    };
    let detail = match (&*error.kind, server_error(&error)) {
        // Past the first cause, the message describes the whole topology.
        (Cause::ServerSelection { message, .. }, _) => {
            let cause =
                message.split("Error: Kind: ").nth(1).and_then(|s| s.split(", labels").next());
            format!(
                "no primary is reachable{}",
                cause.map(|c| format!(": {c}")).unwrap_or_default()
            )
        }
        (_, Some((_, message))) => message.to_owned(),
        (cause, None) => cause.to_string(),
    };
    config.driver_error(kind, detail, error)
}
