//! The secrets whose names are fixed.

pub const GRANT_KEY: &str = "grant_key";
pub const GRANT_PUBLIC_KEY: &str = "grant_public_key";
/// The secret that holds PostgreSQL's password, if it asks for one.
pub const STORE_PASSWORD: &str = "store_password";
