// Updates pages in place. The server renders all HTML; this only moves it into the page.
//   data-swap  on a form or button: submit it without leaving the page
//   data-live  on an element with an id: take its new state from any such answer
//   data-answer on a form: the id of the element that shows its answer
//   data-poll  on an element with an id: fetch that URL for its new state, again and again
//   data-copy  on a button: copy the text of the element with that id
'use strict';
{
    const POLL_MILLISECONDS = 700;
    const PATIENCE_MILLISECONDS = 20000;
    let submissions = 0;

    // Changes only what differs, so that focus, selection and typed text survive.
    function patch(old, fresh) {
        if (old.isEqualNode(fresh)) {
            return;
        }
        if (old.nodeType !== Node.ELEMENT_NODE || old.nodeName !== fresh.nodeName || old.id !== fresh.id) {
            old.replaceWith(fresh);
            return;
        }
        old.getAttributeNames().forEach((name) => fresh.hasAttribute(name) || old.removeAttribute(name));
        fresh.getAttributeNames().forEach((name) => old.setAttribute(name, fresh.getAttribute(name)));
        const [olds, freshes] = [[...old.childNodes], [...fresh.childNodes]];
        if (olds.length === freshes.length) {
            olds.forEach((child, index) => patch(child, freshes[index]));
        } else {
            old.replaceChildren(...freshes);
        }
    }

    async function load(url, options = {}) {
        const response = await fetch(url, {...options, headers: {'X-Requested-With': 'fetch'}});
        const page = new DOMParser().parseFromString(await response.text(), 'text/html');
        if (!response.ok || response.redirected) {
            throw new Error(`${url} answered ${response.status} from ${response.url}`, {cause: page});
        }
        return page;
    }

    function update(elements) {
        for (const fresh of elements) {
            const old = document.getElementById(fresh.id);
            if (old) {
                const toggle = document.getElementById('action-toggle');
                patch(old, fresh);
                // Django's script for actions knows only the checkboxes that it was given.
                if (![null, toggle].includes(document.getElementById('action-toggle'))) {
                    Actions(document.querySelectorAll('tr input.action-select'));
                }
            }
        }
    }

    function showFailure(error, usual = 'unconfirmed') {
        const note = document.getElementById('mcp-failure');
        if (note) {
            const reason = error?.cause?.getElementById?.('mcp-reason');
            note.textContent = reason?.textContent ?? note.dataset[usual];
            note.hidden = !error;
        }
    }

    document.addEventListener('submit', async (event) => {
        const {target: form, submitter: button} = event;
        if (!button?.closest('[data-swap]')) {
            return;
        }
        event.preventDefault();
        if (button.ariaBusy) {
            return;
        }
        button.ariaBusy = 'true';
        submissions += 1;
        const answer = () => document.getElementById(form.dataset.answer);
        // The last answer must not pass for this one's, which may never come.
        answer()?.replaceChildren();
        answer()?.removeAttribute('data-poll');
        try {
            const url = button.getAttribute('formaction') ?? form.getAttribute('action');
            const page = await load(url, {method: 'POST', body: new FormData(form, button)});
            // Answering a question must not clear the arguments that led to it.
            update([...page.querySelectorAll('[data-live]:not(form)')]);
            update([page.getElementById(form.getAttribute('id'))].filter((same) => same?.matches('[data-live]')));
            showFailure(null);
            (form.querySelector('.errors') ?? answer())?.scrollIntoView({block: 'nearest'});
        } catch (error) {
            showFailure(error);
            throw error;
        } finally {
            submissions += 1;
            button.ariaBusy = null;
        }
    });

    async function poll() {
        const waiting = document.hidden ? [] : [...document.querySelectorAll('[data-poll]')];
        try {
            for (const url of new Set(waiting.map((element) => element.dataset.poll))) {
                const before = submissions;
                const page = await load(url, {signal: AbortSignal.timeout(PATIENCE_MILLISECONDS)});
                if (before === submissions) {  // Or this answer is older than what the page shows.
                    // Rows must not move while someone is ticking them.
                    const isFree = (element) => !element.querySelector('.action-select:checked');
                    const ids = waiting.filter((each) => each.dataset.poll === url && isFree(each)).map(({id}) => id);
                    update(ids.map((id) => page.getElementById(id)).filter(Boolean));
                }
            }
            if (waiting.length && document.body.classList.contains('mcp-stale')) {
                document.body.classList.remove('mcp-stale');
                showFailure(null);
            }
            setTimeout(poll, POLL_MILLISECONDS);
        } catch (error) {
            document.body.classList.add('mcp-stale');
            showFailure(error, 'stale');
            setTimeout(poll, 4 * POLL_MILLISECONDS);
        }
    }

    document.addEventListener('click', async ({target}) => {
        const button = target.closest('[data-copy]');
        if (!button) {
            return;
        }
        const source = document.getElementById(button.dataset.copy);
        getSelection().selectAllChildren(source);
        // The clipboard is only for HTTPS and localhost. Elsewhere the text is left selected.
        if (navigator.clipboard) {
            await navigator.clipboard.writeText(source.textContent);
            button.dataset.label ??= button.textContent;
            button.textContent = button.dataset.done;
            setTimeout(() => button.textContent = button.dataset.label, 1500);
        }
    });

    document.addEventListener('DOMContentLoaded', () => {
        // Reloading the page that shows a new token must not make another.
        const once = document.querySelector('[data-shown-once]');
        if (once) {
            history.replaceState(null, '', once.dataset.shownOnce);
        }
        // After Back, a browser would put back some of a form's values and not others.
        document.querySelectorAll('form[method=post]:not([data-swap])').forEach((form) => form.autocomplete = 'off');
        poll();
    });

    // A page that the browser has kept in memory shows switches, and secrets, as they were.
    addEventListener('pageshow', ({persisted}) => persisted && location.reload());
}
