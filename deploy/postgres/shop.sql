-- A database for each service that has a store. Orders have a server of their own.
CREATE DATABASE catalog;
CREATE DATABASE recommendation;
CREATE DATABASE inventory;
CREATE DATABASE payment;
CREATE DATABASE shipping;
CREATE DATABASE notification;
CREATE DATABASE partners;
