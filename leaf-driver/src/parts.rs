use leaf_core::{
    Error, ErrorKind, Key, NewKey, Result,
    backend::{BatchResult, Request},
};

/// An item of a batch, for [`in_parts`], which has an example.
pub trait Keyed: Clone {
    /// The key that the item is about.
    fn key(&self) -> &Key;
}

impl Keyed for Key {
    fn key(&self) -> &Key {
        self
    }
}

impl Keyed for Request {
    fn key(&self) -> &Key {
        self.key()
    }
}

impl Keyed for (Key, NewKey) {
    fn key(&self) -> &Key {
        &self.0
    }
}

/// Runs a batch of any length in parts that a server can take as one statement.
///
/// Each part has at most `most` items, in the order of their keys, and no key twice. An error that
/// [blames the store](Error::blames_the_store), such as a timeout, ends the batch, and becomes the
/// result of the keys that are left. A part that fails with any other error must have changed
/// nothing, and is halved until the key at fault fails alone. Cancelling leaves the parts so far
/// done.
///
/// ```
/// # use leaf_core::{Error, Key};
/// # #[tokio::main] async fn main() -> leaf_core::Result<()> {
/// let as_numbers = async |part: Vec<Key>| {
///     let parse = |key: &Key| key.as_str().parse::<u8>().map_err(|_| Error::invalid("no number"));
///     part.iter().map(|key| parse(key).map(Ok)).collect()
/// };
/// let keys = [Key::new("2")?, Key::new("x")?, Key::new("1")?];
/// let numbers = leaf_driver::in_parts(&keys, 100, as_numbers).await?;
/// assert!(matches!(numbers[..], [Ok(2), Err(_), Ok(1)]));
/// # Ok(()) }
/// ```
///
/// # Errors
/// An error that blames the store, if no key has a result yet.
pub async fn in_parts<T: Keyed, R, F>(
    items: &[T],
    most: usize,
    run: impl Fn(Vec<T>) -> F,
) -> BatchResult<R>
where
    F: Future<Output = BatchResult<R>>,
{
    let mut results: Vec<Option<Result<R>>> = items.iter().map(|_| None).collect();
    let mut parts = plan(items, most);
    let mut failure = Error::new(ErrorKind::InvalidData, "the backend gave no result for this key");
    while let Some(mut part) = parts.pop() {
        match run(part.iter().map(|index| items[*index].clone()).collect()).await {
            Ok(answers) => {
                for (index, answer) in part.into_iter().zip(answers) {
                    results[index] = Some(answer);
                }
            }
            Err(error) if !error.blames_the_store() => {
                if let [only] = part[..] {
                    results[only] = Some(Err(error));
                } else {
                    let second_half = part.split_off(part.len() / 2);
                    parts.extend([second_half, part]);
                }
            }
            Err(error) if results.iter().all(Option::is_none) => return Err(error),
            Err(error) => {
                failure = error;
                break;
            }
        }
    }
    Ok(results.into_iter().map(|result| result.unwrap_or_else(|| Err(failure.clone()))).collect())
}

/// The indexes of each part's items, with the first part last.
fn plan<T: Keyed>(items: &[T], most: usize) -> Vec<Vec<usize>> {
    let mut indexes: Vec<usize> = (0..items.len()).collect();
    indexes.sort_by_key(|index| items[*index].key());
    let mut parts: Vec<Vec<usize>> = Vec::new();
    for index in indexes {
        let is_repeat = |part: &[usize]| {
            part.last().is_some_and(|last| items[*last].key() == items[index].key())
        };
        match parts.last_mut() {
            Some(part) if part.len() < most && !is_repeat(part) => part.push(index),
            _ => parts.push(vec![index]),
        }
    }
    parts.reverse();
    parts
}
