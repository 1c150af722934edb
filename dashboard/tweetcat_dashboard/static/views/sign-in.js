// Asks for the token, which this browser then stores until the user signs out.
import { Field } from "../components/controls.js";
import { Card, renderBackticks } from "../components/layout.js";
import { html, useLayoutEffect, useRef, useState } from "../lib/preact.js";
import { clearSession, getToken, signIn } from "../lib/session.js";

export function SignInView() {
  const [wasTokenRefused] = useState(() => getToken() != null);
  const input = useRef();
  useLayoutEffect(() => {
    clearSession();
    input.current.focus();
  }, []);
  function submitToken(event) {
    event.preventDefault();
    signIn(input.current.value.trim());
  }
  return html`
    <div class="sign-in">
      <${Card} title="This dashboard needs a token" note=${renderBackticks("Enter the server’s `TWEETCAT_API_TOKEN`.")}>
        <form class="stack" onSubmit=${submitToken}>
          <${Field} label="Token">
            <input
              type="password"
              ref=${input}
              required
              pattern=${"\\s*[!-~]+\\s*"}
              title="A token is ASCII letters, digits and punctuation."
              autocomplete="current-password"
            />
          <//>
          <button class="primary">Open the dashboard</button>
          ${
            wasTokenRefused &&
            html`<p class="note" role="alert">That token was not accepted. The server’s may have changed.</p>`
          }
        </form>
      <//>
    </div>
  `;
}
