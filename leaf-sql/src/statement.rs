/// SQL whose values are kept apart from it, as `?1` to `?9`.
pub struct Statement {
    pub sql: String,
    pub values: Vec<Value>,
    /// Whether it may bring a database file into being.
    pub creates: bool,
}

pub enum Value {
    Int(i64),
    Text(Option<String>),
}

impl Statement {
    pub fn new(sql: impl Into<String>) -> Self {
        Self { sql: sql.into(), values: Vec::new(), creates: false }
    }

    pub fn int(mut self, value: i64) -> Self {
        self.values.push(Value::Int(value));
        self
    }

    pub fn text<'a>(mut self, value: impl Into<Option<&'a str>>) -> Self {
        self.values.push(Value::Text(value.into().map(str::to_owned)));
        self
    }

    /// The SQL with its values written in, texts as `encode` spells them.
    ///
    /// Binding would take a prepared statement, which holds one command, costs a round trip on
    /// each new connection, and breaks behind a transaction pooler.
    pub fn inline(&self, encode: fn(&str) -> String) -> String {
        let mut parts = self.sql.split('?');
        let mut sql = parts.next().unwrap_or_default().to_owned();
        for part in parts {
            let (number, rest) = part.split_at(1);
            sql += &match &self.values[usize::from(number.as_bytes()[0] - b'1')] {
                Value::Int(value) => value.to_string(),
                Value::Text(value) => value.as_deref().map_or("NULL".to_owned(), encode),
            };
            sql += rest;
        }
        sql
    }
}
