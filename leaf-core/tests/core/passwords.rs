use std::{fmt, sync::Mutex};

use leaf_core::{backend::*, *};
use leaf_testkit::assert_fails;

use crate::mock::Mock;

/// Takes one password, and quotes any other back.
struct Picky(MemoryStore);

forward_segment_store!([] Picky, |self| self.0);

#[async_trait]
impl Backend for Picky {
    const SCHEMES: &[&str] = &["picky"];
    const OPTIONS: &[&str] = &["leaf_password_file"];

    async fn open(config: Config) -> Result<Self> {
        let original = &config;
        let connect = |config: Config| async move {
            match config.url().password().unwrap() {
                password if password == "r/ght: %41" => Ok(Self(MemoryStore::new())),
                wrong => Err(original.driver_error(ErrorKind::Denied, wrong, fmt::Error)),
            }
        };
        config.log_in(connect).await
    }
}

async fn connect(answers: &[Result<&'static str, &'static str>]) -> Result<Picky> {
    let answers = Mutex::new(answers.to_vec());
    let provider = move || std::future::ready(answers.lock().unwrap().remove(0).map(str::to_owned));
    let builder = StoreBuilder::new("picky://app:overridden@db").allow_unsafe(true);
    builder.password_provider(provider).connect().await
}

#[tokio::test]
async fn a_provider_is_asked_once_more_after_a_denial() {
    connect(&[Ok("r/ght: %41")]).await.unwrap();
    connect(&[Ok("outdated"), Ok("r/ght: %41")]).await.unwrap();
    assert_fails(connect(&[Ok("outdated"), Ok("mistaken")]).await, ErrorKind::Denied, "db: *** (");
    let failure = connect(&[Ok("outdated"), Err("outdated is revoked")]).await;
    assert_fails(failure, ErrorKind::Unavailable, "provider failed: *** is revoked");
}

#[tokio::test]
async fn a_password_that_cannot_be_used_is_refused() {
    let provider = async || Ok::<_, Error>("secret".to_owned());
    let deaf = StoreBuilder::<Mock>::new(format!("{}://db", Mock::SCHEMES[0]));
    assert_fails(
        deaf.password_provider(provider).connect().await,
        ErrorKind::InvalidInput,
        "provider",
    );

    let file = tempfile::NamedTempFile::new().unwrap();
    let option = format!("leaf_password_file={}", file.path().display());
    for (content, url, cause) in [
        (&b"secret"[..], format!("picky://app:pw@db?{option}"), "not both"),
        (b"secret", format!("picky://app@db?{option}&password=pw"), "not both"),
        (b"secret", format!("picky://app@db?{option}.missing"), "No such file"),
        (b"\n", format!("picky://app@db?{option}"), "the password alone"),
        (b"user\nsecret", format!("picky://app@db?{option}"), "on one line"),
        (b"\xff\xfes\0", format!("picky://app@db?{option}"), "UTF-8"),
    ] {
        std::fs::write(&file, content).unwrap();
        assert_fails(
            StoreBuilder::<Picky>::new(url).connect().await,
            ErrorKind::InvalidInput,
            cause,
        );
    }
}
