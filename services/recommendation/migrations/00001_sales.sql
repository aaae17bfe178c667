-- +goose Up
-- At most one row for each product, however many orders there are. partners is a short JSON list.
CREATE TABLE sales (
    product_id BIGINT PRIMARY KEY,
    orders     BIGINT NOT NULL,
    partners   TEXT   NOT NULL,
    revision   BIGINT NOT NULL
);
CREATE UNIQUE INDEX sales_by_revision ON sales (revision);

-- One row. A writer locks it to take revisions, so they commit in order and a reader that
-- remembers the last one it saw misses none.
CREATE TABLE revisions (latest BIGINT NOT NULL);
INSERT INTO revisions (latest) VALUES (0);
