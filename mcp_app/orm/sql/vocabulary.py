"""The functions, types and words that a statement may use. Each reads only its arguments."""

from sqlglot import exp


def by_name(**kinds: str) -> dict[str, str]:
    return {name: kind for kind, names in kinds.items() for name in names.split()}


# By what each returns. "number" is a number like its arguments; "choice" is one of them.
COMMON = by_name(
    integer="count dense_rank length ntile rank row_number sign",
    float="""acos asin atan atan2 cos cot cume_dist degrees exp ln log log10 percent_rank pi pow
        power radians sin sqrt stddev stddev_pop stddev_samp tan var_pop var_samp variance""",
    number="abs avg ceil ceiling floor mod round sum",
    string="lower lpad ltrim md5 repeat replace reverse rpad rtrim substr substring trim upper",
    choice="coalesce first_value lag last_value lead max min nth_value nullif",
)
SQLITE = by_name(
    integer="instr json_array_length json_valid random unicode unixepoch",
    float="julianday log2",
    number="median percentile_cont total trunc",
    string="char concat format group_concat json_type printf strftime string_agg time typeof",
    choice="ifnull iif",
    date="date",
    json="json json_array json_group_array json_group_object json_object json_quote",
    other="datetime json_extract",
)
POSTGRESQL = by_name(
    integer="""array_length array_position ascii bit_and bit_or cardinality char_length
        character_length gcd grouping json_array_length jsonb_array_length lcm num_nonnulls
        num_nulls octet_length regexp_count regr_count strpos width_bucket""",
    float="""cbrt corr covar_pop covar_samp date_part percentile_cont random regr_avgx regr_avgy
        regr_intercept regr_r2 regr_slope regr_sxx regr_sxy regr_syy""",
    number="div trunc",
    string="""array_to_string btrim chr concat concat_ws format initcap json_extract_path_text
        json_typeof jsonb_array_elements_text jsonb_extract_path_text jsonb_object_keys
        jsonb_typeof left regexp_replace regexp_split_to_table regexp_substr right split_part
        json_array_elements_text string_agg to_char translate""",
    boolean="bool_and bool_or every isempty isfinite jsonb_exists regexp_like starts_with",
    choice="greatest least",
    date="date make_date to_date",
    datetime="""clock_timestamp date_bin date_trunc make_timestamp make_timestamptz now
        statement_timestamp timezone to_timestamp transaction_timestamp""",
    time="make_time",
    duration="age justify_days justify_hours justify_interval make_interval",
    other="""all array_agg array_append array_cat array_remove generate_series json_agg
        json_build_array json_build_object json_extract_path json_object_agg jsonb_agg
        jsonb_array_elements jsonb_build_array jsonb_build_object jsonb_extract_path
        jsonb_object_agg mode percentile_disc regexp_match regexp_matches regexp_split_to_array row
        json_array_elements string_to_array to_json to_jsonb to_number unnest""",
)
MYSQL = by_name(
    integer="""ascii bit_and bit_or char_length character_length datediff day dayofmonth dayofweek
        dayofyear field find_in_set hour instr isnull json_contains json_contains_path json_length
        json_valid locate microsecond minute month octet_length period_add period_diff quarter
        regexp_instr second strcmp time_to_sec timestampdiff to_days unix_timestamp week weekday
        json_exists weekofyear year yearweek""",
    float="log2 median percentile_cont percentile_disc rand std",
    number="truncate",
    string="""concat concat_ws date_format dayname elt format group_concat json_type json_unquote
        json_value lcase left mid monthname regexp_replace regexp_substr right substring_index
        time_format to_char ucase""",
    choice="greatest if ifnull least",
    date="curdate current_date date from_days last_day makedate utc_date",
    datetime="""adddate addtime convert_tz current_timestamp date_add date_sub from_unixtime now
        str_to_date subdate subtime sysdate timestamp timestampadd utc_timestamp""",
    time="current_time curtime maketime sec_to_time time timediff",
    json="json_array json_arrayagg json_extract json_keys json_object json_objectagg json_query",
)
FUNCTIONS = {"sqlite": COMMON | SQLITE, "postgresql": COMMON | POSTGRESQL, "mysql": COMMON | MYSQL}


def words(text: str) -> frozenset[str]:
    return frozenset(text.split())


COLLECTING = words("""array_agg group_concat json_agg json_arrayagg json_group_array
    json_group_object json_object_agg json_objectagg jsonb_agg jsonb_object_agg string_agg""")
SPREADS = words("stddev stddev_pop stddev_samp var_pop var_samp variance")
AGGREGATES = (
    COLLECTING
    | SPREADS
    | words("""avg bit_and bit_or bool_and bool_or corr count covar_pop covar_samp every grouping
        max median min mode percentile_cont percentile_disc regr_avgx regr_avgy regr_count
        regr_intercept regr_r2 regr_slope regr_sxx regr_sxy regr_syy std sum total""")
)
SEARCHING = words("""btrim find_in_set instr locate ltrim replace rtrim split_part string_to_array
    strpos substring_index translate trim""")
# Those that may stand in FROM, with the columns that they give.
ROW_SOURCES = {
    "generate_series": ["generate_series"],
    "json_array_elements": ["value"],
    "json_array_elements_text": ["value"],
    "json_each": ["key", "value", "type"],
    "jsonb_array_elements": ["value"],
    "jsonb_array_elements_text": ["value"],
    "jsonb_object_keys": ["jsonb_object_keys"],
    "regexp_split_to_table": ["regexp_split_to_table"],
    "unnest": ["unnest"],
}
CLOCK_FUNCTIONS = by_name(
    date="curdate current_date",
    time="current_time curtime",
    datetime="current_timestamp now sysdate utc_timestamp",
)
SQLITE_DATES = words("date datetime julianday strftime time unixepoch")
# Those that cannot fail, whatever they are given.
SAFE = {
    "sqlite": SQLITE_DATES
    | words("""avg coalesce count dense_rank ifnull iif instr length lower ltrim max min nullif rank
        round row_number rtrim substr substring trim typeof upper"""),
    "postgresql": words("count dense_rank max min now rank row_number"),
    "mysql": words("count dense_rank max min rank row_number"),
}
UNITS = words("""century day day_hour day_minute day_second decade dow doy epoch hour hour_minute
    hour_second isodow isoyear microsecond millennium millisecond min minute minute_second mon month
    quarter sec second timezone timezone_hour week year year_month""")
COLLATIONS = {
    "sqlite": ["binary", "nocase", "rtrim"],
    "postgresql": ["c", "posix"],
    "mysql": ["utf8mb4_bin", "utf8mb4_general_ci", "utf8mb4_unicode_ci"],
}

T = exp.DType
# What a value can be cast to: its kind, and its name for PostgreSQL, SQLite and MySQL.
TYPES = {
    T.BIGINT: ("integer", "BIGINT", "INTEGER", "SIGNED"),
    T.BOOLEAN: ("boolean", "BOOLEAN", "BOOLEAN", ""),
    T.CHAR: ("string", "CHAR", "TEXT", "CHAR"),
    T.DATE: ("date", "DATE", "DATE", "DATE"),
    T.DATETIME: ("datetime", "TIMESTAMP", "DATETIME", "DATETIME"),
    T.DECIMAL: ("decimal", "NUMERIC", "NUMERIC", "DECIMAL"),
    T.DOUBLE: ("float", "DOUBLE PRECISION", "REAL", "DOUBLE"),
    T.FLOAT: ("float", "REAL", "REAL", "FLOAT"),
    T.INET: ("", "INET", "", ""),
    T.INT: ("integer", "INTEGER", "INTEGER", "SIGNED"),
    T.INTERVAL: ("duration", "INTERVAL", "", ""),
    T.JSON: ("", "JSON", "", ""),
    T.JSONB: ("", "JSONB", "", ""),
    T.NCHAR: ("string", "CHAR", "TEXT", "CHAR"),
    T.NVARCHAR: ("string", "", "TEXT", ""),
    T.SMALLINT: ("integer", "SMALLINT", "INTEGER", "SIGNED"),
    T.TEXT: ("string", "TEXT", "TEXT", "CHAR"),
    T.TIME: ("time", "TIME", "TIME", "TIME"),
    T.TIMESTAMP: ("datetime", "TIMESTAMP", "TIMESTAMP", "DATETIME"),
    T.TIMESTAMPTZ: ("datetime", "TIMESTAMPTZ", "", "DATETIME"),
    T.TINYINT: ("integer", "", "INTEGER", ""),
    T.UBIGINT: ("integer", "", "", "UNSIGNED"),
    T.UUID: ("", "UUID", "", "UUID"),
    T.VARCHAR: ("string", "VARCHAR", "TEXT", "CHAR"),
}
VENDORS = ("postgresql", "sqlite", "mysql")
