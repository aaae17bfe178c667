-- +goose Up
-- A row is a whole product page, latest reviews included, so that a page costs one read.
-- The id is an INTEGER, which SQLite stores rows by; every id fits PostgreSQL's 32 bits.
CREATE TABLE products (
    id          INTEGER PRIMARY KEY,
    name        TEXT   NOT NULL,
    category    TEXT   NOT NULL,
    description TEXT   NOT NULL,
    price_cents BIGINT NOT NULL CHECK (price_cents > 0),
    version     BIGINT NOT NULL DEFAULT 1,
    reviews     TEXT   NOT NULL DEFAULT '[]'
);
