-- +goose Up
CREATE TABLE jobs (id BIGINT PRIMARY KEY, due BIGINT);
