"""Unmanaged models of Luis Rocha's Chinook sample database (MIT), with the columns we ask about."""

from django.db import models


def key(column):
    return models.IntegerField(primary_key=True, db_column=column)


def text(column):
    return models.CharField(max_length=220, null=True, db_column=column)


def money(column):
    return models.DecimalField(max_digits=10, decimal_places=2, db_column=column)


def link(model, column, related_name, null=False):
    options = {"db_column": column, "related_name": related_name, "db_constraint": False}
    return models.ForeignKey(model, models.DO_NOTHING, null=null, **options)


def unmanaged(table):
    return type("Meta", (), {"managed": False, "db_table": table})


class Artist(models.Model):
    id = key("ArtistId")
    name = text("Name")
    Meta = unmanaged("Artist")


class Album(models.Model):
    id = key("AlbumId")
    title = text("Title")
    artist = link(Artist, "ArtistId", "albums")
    Meta = unmanaged("Album")


class Genre(models.Model):
    id = key("GenreId")
    name = text("Name")
    Meta = unmanaged("Genre")


class Track(models.Model):
    id = key("TrackId")
    name = text("Name")
    album = link(Album, "AlbumId", "tracks", null=True)
    genre = link(Genre, "GenreId", "tracks", null=True)
    composer = text("Composer")
    milliseconds = models.IntegerField(db_column="Milliseconds")
    price = money("UnitPrice")
    Meta = unmanaged("Track")


class Playlist(models.Model):
    id = key("PlaylistId")
    name = text("Name")
    tracks = models.ManyToManyField(Track, through="PlaylistTrack", related_name="playlists")
    Meta = unmanaged("Playlist")


class PlaylistTrack(models.Model):
    pk = models.CompositePrimaryKey("playlist_id", "track_id")
    playlist = link(Playlist, "PlaylistId", "entries")
    track = link(Track, "TrackId", "entries")
    Meta = unmanaged("PlaylistTrack")


class Employee(models.Model):
    id = key("EmployeeId")
    last_name = text("LastName")
    manager = link("self", "ReportsTo", "reports", null=True)
    Meta = unmanaged("Employee")


class Customer(models.Model):
    id = key("CustomerId")
    last_name = text("LastName")
    company = text("Company")
    country = text("Country")
    agent = link(Employee, "SupportRepId", "customers", null=True)
    Meta = unmanaged("Customer")


class Invoice(models.Model):
    id = key("InvoiceId")
    customer = link(Customer, "CustomerId", "invoices")
    date = models.DateTimeField(db_column="InvoiceDate")
    country = text("BillingCountry")
    total = money("Total")
    Meta = unmanaged("Invoice")


class InvoiceLine(models.Model):
    id = key("InvoiceLineId")
    invoice = link(Invoice, "InvoiceId", "lines")
    track = link(Track, "TrackId", "sales")
    price = money("UnitPrice")
    quantity = models.IntegerField(db_column="Quantity")
    Meta = unmanaged("InvoiceLine")
