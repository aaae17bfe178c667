-- +goose Up

-- A product's free units. A bucket without a row has its share of the default stock.
CREATE TABLE buckets (
    product BIGINT NOT NULL,
    bucket  BIGINT NOT NULL,
    free    BIGINT NOT NULL CHECK (free >= 0),
    PRIMARY KEY (product, bucket)
);

-- The units that operators have added to the default stock, less those they took away.
CREATE TABLE restocks (
    product BIGINT PRIMARY KEY,
    added   BIGINT NOT NULL
);

-- A released hold stays, as the marker that refuses a late reservation.
CREATE TABLE holds (
    order_id TEXT PRIMARY KEY,
    state    TEXT NOT NULL
);
CREATE INDEX holds_held ON holds (order_id) WHERE state = 'held';

-- The units that are held or sold.
CREATE TABLE taken (
    order_id TEXT   NOT NULL,
    product  BIGINT NOT NULL,
    quantity BIGINT NOT NULL,
    PRIMARY KEY (order_id, product)
);
CREATE INDEX taken_by_product ON taken (product, quantity);
