{#- Reads the labels beside a result. Each argument is a SQL text expression, unless its macro says otherwise. -#}

{#- `name` without case, accents, spaces or punctuation. Marks that distinguish tests stay: Ca++ is not Ca, nor A/G AG. -#}
{% macro normalize_name(name) -%}
    regexp_replace(replace(lower(strip_accents({{ name }})), '++', '2'), '[^\pL\pN%#/]+', '', 'g')
{%- endmacro %}


{#- `text` with ASCII in place of the full-width forms, U+FF01 to U+FF5E, that East Asian keyboards type. -#}
{% macro convert_full_width(text) -%}
    array_to_string(
        list_transform(
            string_split({{ text }}, ''),
            lambda letter: if(unicode(letter) between 65281 and 65374, chr(unicode(letter) - 65248), letter)
        ),
        ''
    )
{%- endmacro %}


{#- `blood`, `venous blood`, `urine`, `csf` or another fluid's lower-case name. Null if `specimen` names no fluid, as an
    accession number does. Unrecognized text counts as another fluid, since pooling one with blood is the worse error. -#}
{% macro classify_specimen(specimen) -%}
    case
        when {{ specimen }} is null then null
        {%- for row in lab_impute.get_specimen_words() %}
        when regexp_matches(lower({{ specimen }}), '{{ lab_impute.build_word_pattern(row.words, row.codes) }}')
            then {{ 'lower(' ~ specimen ~ ')' if row.fluid == 'other' else lab_impute.quote_literal(row.fluid) }}
        {%- endfor %}
        when not regexp_matches({{ specimen }}, '\d') then lower({{ specimen }})
    end
{%- endmacro %}


{#- The rank of a result's `status`: 0 cancelled or in error, 1 preliminary, 2 final and 3 corrected. Null or
    unrecognized text counts as final. -#}
{% macro rank_status(status) -%}
    {%- set table = lab_impute.get_status_words() -%}
    {#- "not corrected" becomes "notcorrected", in which "corrected" is no longer a whole word. -#}
    {%- set negation_pattern = '(^|[^a-z])(' ~ lab_impute.join_phrases(table.negations) ~ ')[ _-]+(?:('
        ~ lab_impute.join_phrases(table.negation_fillers) ~ ')[ _-]+)?' -%}
    case
        {#- This can run on every row, and nearly every row is final. #}
        when {{ status }} is null or {{ status }} in ('final', 'Final', 'FINAL', 'F') then 2
        else list_transform([regexp_replace(lower({{ status }}), '{{ negation_pattern }}', '\1\2\3', 'g')], lambda words: case
            {%- for row in table.ranks %}
            when regexp_matches(words, '{{ lab_impute.build_word_pattern(row.words, row.codes) }}') then {{ row.rank }}
            {%- endfor %}
            else 2
        end)[1]
    end
{%- endmacro %}


{#- A regular expression for lower-case text that has one of `words` as a whole word, or that is nothing but one of `codes`.
    Each is a string of phrases, as in label_words.sql. -#}
{% macro build_word_pattern(words, codes=none) -%}
    {%- set word_patterns = ['(^|[^a-z])' ~ lab_impute.join_phrases(words) ~ '($|[^a-z])'] if words else [] -%}
    {%- set code_patterns = ['^[ .]*' ~ lab_impute.join_phrases(codes) ~ '[ .]*$'] if codes else [] -%}
    {{ (word_patterns + code_patterns) | join('|') }}
{%- endmacro %}


{#- A regular expression for one of `phrases`, whose words any punctuation or none may separate. -#}
{% macro join_phrases(phrases) -%}
    (?:{{ phrases.split() | join('|') | replace('_', '[^a-z]*') }})
{%- endmacro %}
